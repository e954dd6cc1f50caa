"""The probes on this machine's kernel. tests/guest runs the same checks on the other tiers."""

import struct
from pathlib import Path
from statistics import median

import pytest

from harness import ROOT, wait_until
from harness.machine import Host
from probes.rig import Subject, Watched, Watcher
from probes.truth import Truth

pytestmark = pytest.mark.probes


@pytest.fixture(scope="module")
def machine():
    host = Host()
    yield host
    host.close()


@pytest.fixture(scope="module")
def watcher(machine):
    return Watcher(machine, "tracepoint 64 1000000")


@pytest.fixture
def folder(machine):
    # Unlike /tmp, this is on a disk.
    path = machine.run("mktemp -d /var/tmp/cowbell-test-XXXXXX")
    yield path
    machine.run(f"rm -r {path}")


class TestTracepoints(Truth):
    pass


def test_every_probe_attaches_by_default(machine):
    watcher = Watcher(machine, "auto")
    watcher.process.kill()
    assert "none" not in watcher.mechanisms.values(), watcher.obstacles


@pytest.mark.parametrize("prefix, arguments, obstacle", [
    ("", "off", "the probes are switched off"),
    ("setpriv --bounding-set -all", "auto", "this process lacks CAP_BPF and CAP_PERFMON"),
    ("setpriv --bounding-set -all,+bpf", "auto", "this process lacks CAP_PERFMON"),
    ("unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf; exec \"$@\"' -", "auto",
     "the kernel's BTF cannot be read from /sys/kernel/btf/vmlinux: No such file or directory"),
])
def test_without_probes_the_obstacle_is_named_and_figures_are_absent(
        machine, prefix, arguments, obstacle):
    watcher = Watcher(machine, arguments, prefix)
    assert set(watcher.mechanisms.values()) == {"none"}
    assert set(watcher.obstacles.values()) == {obstacle}
    assert set(Watched(machine, watcher).figures().values()) == {None}


def first_child(machine, process):
    return int(machine.run(f"pgrep -P {process.pid}"))


def test_servers_that_are_each_pid_one_are_told_apart(machine, watcher):
    subjects = [Subject(machine, "unshare --pid --kill-child") for _ in range(2)]
    assert [subject.own_pid for subject in subjects] == [1, 1]
    targets = [watcher("add") for _ in subjects]
    for subject, target in zip(subjects, targets):
        watcher("watch", target, first_child(machine, subject.process))
    subjects[0]("fork")
    assert [watcher("read", target)["fork"]["count"] for target in targets] == [1, 0]


def test_an_agent_in_a_pid_namespace_speaks_of_pids_as_it_sees_them(machine):
    watcher = Watcher(machine, "tracepoint", "unshare --pid --mount-proc --kill-child")
    subject = Subject(machine, f"nsenter --pid --target {first_child(machine, watcher.process)}")
    assert watcher("watch", watcher("add"), subject.own_pid) is None
    subject("fork")
    (fork,) = [event for event in watcher("events", 0) if event["type"] == "fork"]
    assert fork["child"] == subject("child") == subject.own_pid + 1
    watcher.process.kill()


def test_events_that_nobody_takes_are_counted(machine):
    watcher = Watcher(machine, "tracepoint 1 1000")
    subject = Watched(machine, watcher)
    subject.await_loop()
    subject("stall_in_thread", 1300, 1)
    assert len(subject.events("stall", "quiet_turn")) == 1024
    assert watcher("losses")["lost_events"] > 0
    assert watcher("add") == "the probes have room for 1 targets"
    watcher("remove", subject.target)
    assert watcher("add") == subject.target
    assert "turn_started_ns" not in subject.figures()
    watcher.process.kill()


@pytest.mark.slow
def test_not_one_of_thousands_of_sleeps_is_missed(machine):
    """On some kernels, about one switch to a thread in a thousand does not reach the probe."""
    watcher = Watcher(machine, "tracepoint 8 1000")
    subjects = [Watched(machine, watcher) for _ in range(8)]
    for subject in subjects:
        subject.await_loop()
        subject.begin("stall_in_thread", 600, 3)
    slept = [subject.finish() for subject in subjects]
    seen = [sum(not stall["on_command_thread"] and stall["blocked_ns"] > 0
                for stall in subject.events("stall")) for subject in subjects]
    for process in (watcher, *subjects):
        process.process.kill()
    assert min(slept) > 500
    assert all(stalls >= sleeps for stalls, sleeps in zip(seen, slept)), (seen, slept)


def test_a_sync_whose_return_is_lost_does_not_stay_in_flight(machine, folder):
    watcher = Watcher(machine, "tracepoint")
    subject = Watched(machine, watcher)
    subject.turn("fsync_without_return", 1, f"{folder}/a.aof")
    assert subject.figures()["sync_in_flight_ns"] == 0
    # Only a uprobe sees a call that seccomp turns back.
    assert watcher("losses")["lost_returns"] == (watcher.mechanisms["fsync"] == "uprobe")
    watcher.process.kill()


def test_hooks_that_every_process_pays_for_are_attached_only_around_a_save(machine):
    def hooks():
        links = machine.run(f"cat /proc/{watcher.process.pid}/fdinfo/* || true")
        return {line.split()[1] for line in links.splitlines() if line.startswith("tp_name:")}

    costly = {"sys_enter", "sys_exit", "page_fault_user", "page_fault_kernel", "mm_page_alloc"}
    watcher = Watcher(machine, "tracepoint")
    subject = Watched(machine, watcher)
    assert "sched_switch" in hooks() and not hooks() & costly
    subject.fork()
    assert hooks() >= costly
    subject("kill_child")
    wait_until(lambda: not hooks() & costly, "the hooks to go")
    watcher.process.kill()


@pytest.mark.parametrize("compiler", ["cc -static -s", "musl-gcc", "musl-gcc -static"])
def test_static_and_musl_programs_are_timed_as_well(machine, watcher, folder, compiler):
    machine.run(f"{compiler} -O1 {ROOT}/tests/probes/caller.c -o {folder}/caller")
    caller = machine.spawn(f"{folder}/caller {folder}/a.aof")
    assert caller.read_line() == "ready"
    target = watcher("add")
    assert watcher("watch", target, caller.pid) is None
    rounds = []
    for _ in range(11):
        before = watcher("read", target)
        caller.write_line("")
        own = [int(word) for word in caller.read_line().split()]
        after = watcher("read", target)
        rounds.append([(waited, took, after[name]["ns"] - before[name]["ns"])
                       for took, waited, name in zip(own[::2], own[1::2], ("fork", "sync_aof"))])
    caller.kill()
    assert (after["fork"]["count"], after["sync_aof"]["count"]) == (11, 55)
    for timings in zip(*rounds):
        # A wait for a CPU may fall in the call, or between it and the process's own clock.
        ratios = [probed / min(max(probed, took - waited), took)
                  for waited, took, probed in sorted(timings)[:3]]
        assert median(ratios) == pytest.approx(1, rel=0.2), timings


def test_a_program_with_absurd_sections_costs_little_memory(machine, folder):
    """The kernel runs a program by its segments, whatever its sections say."""
    program = Path(folder, "caller")
    machine.run(f"cc -static -s -O1 {ROOT}/tests/probes/caller.c -o {program}")
    image = bytearray(program.read_bytes().ljust(4 << 20, b"\0"))
    all_as_code = struct.pack("IIQQQQIIQQ", 0, 1, 6, 0, 1 << 20, 3 << 20, 0, 0, 1, 0)
    struct.pack_into("Q", image, 40, len(image))
    struct.pack_into("HH", image, 60, 100, 0)
    program.write_bytes(image + all_as_code * 100)
    caller = machine.spawn(f"{program} {folder}/a.aof")
    assert caller.read_line() == "ready"
    watcher = Watcher(machine, "tracepoint")

    def peak_kb():
        return int(machine.run(f"grep VmHWM /proc/{watcher.process.pid}/status").split()[1])

    before = peak_kb()
    assert watcher("watch", watcher("add"), caller.pid) is None
    assert peak_kb() - before < 100_000
    caller.kill()
    watcher.process.kill()


def test_a_full_map_is_counted_and_empties_as_children_end(machine):
    watcher = Watcher(machine, "tracepoint 1")
    subject = Watched(machine, watcher)
    for _ in range(20):
        subject("fork")
    assert watcher("losses")["full_maps"] == 20 - 15
    subject.process.kill()
    ended = []
    wait_until(lambda: ended.extend(subject.events("exit")) or len(ended) == 15, "15 exits")
    successor = Subject(machine)
    assert watcher("watch", subject.target, successor.process.pid) is None
    successor("fork")
    assert watcher("losses")["full_maps"] == 20 - 15
    watcher.process.kill()
