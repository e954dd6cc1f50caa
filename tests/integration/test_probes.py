"""The probes on this machine's kernel. tests/guest runs the same checks on the other tiers."""

import pytest

from harness import wait_until
from harness.machine import Host
from probes.rig import Subject, Watched, Watcher
from probes.truth import Truth


@pytest.fixture(scope="module")
def machine():
    host = Host()
    yield host
    host.close()


@pytest.fixture(scope="module")
def watcher(machine):
    return Watcher(machine, "tracepoint")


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
    watcher = Watcher(machine, "tracepoint", "unshare --pid --kill-child")
    subject = Subject(machine, f"nsenter --pid --target {first_child(machine, watcher.process)}")
    assert watcher("watch", watcher("add"), subject.own_pid) is None
    subject("fork")
    (fork,) = [event for event in watcher("events") if event["type"] == "fork"]
    assert fork["child"] == subject("child") == subject.own_pid + 1
    watcher.process.kill()


def test_a_full_event_buffer_is_counted_and_costs_no_count(machine, folder):
    watcher = Watcher(machine, "tracepoint 1 0")
    subject = Watched(machine, watcher)
    subject("sync_again", 3000, f"{folder}/a.aof")
    assert subject.figures()["sync_aof"]["count"] == 3000
    reported = len(subject.events("sync"))
    assert 0 < 3000 - reported <= watcher("losses")["lost_events"]
    assert watcher("add") == "the probes have room for 1 targets"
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
