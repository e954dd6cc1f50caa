"""What the agent makes of stalls: records, stacks, patterns, and what is no stall."""

import collections
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agent_steps import (MB, await_fresh_poll, await_no_child, await_rest, await_saves,
                         await_state, fill, start_held_save)
from harness import binary, redis_binary, wait_until
from harness.bystander import Bystander
from harness.cgroup import Cgroup
from harness.persistence import NEWER_PEERS
from stall_scenes import SPIN, add_big_set, start_with_an_io_thread

pytestmark = [pytest.mark.slow, pytest.mark.probes]

RELEASED_RECORDS = Path(__file__).with_name("released_records")
# Lua for the number of the event loop's present turn. It is nil on a server that counts none.
TURN = "redis.call('INFO', 'stats'):match('eventloop_cycles:(%d+)')"


def await_stalls(agent, count=1, **fields):
    def found():
        stalls = [stall for stall in agent.api("stalls") if fields.items() <= stall.items()]
        return len(stalls) >= count and stalls

    try:
        return wait_until(found)
    except TimeoutError:
        seen = [{**stall, "stacks": None} for stall in agent.api("stalls")]
        raise AssertionError(f"no {count} stalls with {fields} among {seen}") from None


def watching(start_agent, *servers, **options):
    agent = start_agent(*servers, **options)
    await_fresh_poll(agent)
    return agent


def on_base_pages(start, **options):
    return start(huge_pages="no" if start.args[0].name == "cowbell-server" else None, **options)


@pytest.mark.parametrize("probes", ["auto", "off"])
def test_a_slow_command_is_named_without_its_arguments(either, start_agent, probes):
    agent = watching(start_agent, either, probes=probes)
    either("DEBUG", "SLEEP", "0.4012345")
    stall, = await_stalls(agent, cause="slow_command")
    assert stall["evidence"].startswith("DEBUG took")
    assert stall["duration_seconds"] >= 0.395
    assert ("split_seconds" in stall) == (probes == "auto")
    assert "0.4012345" not in stall["evidence"] + json.dumps([
        stack["frames"] for stack in stall.get("stacks", [])])
    metrics = agent.metrics()
    assert metrics("cowbell_stalls_total", cause="slow_command") == 1
    assert metrics("cowbell_stall_seconds_total", cause="slow_command") == pytest.approx(
        stall["duration_seconds"])


@pytest.mark.parametrize("probes", ["auto", "off"])
def test_a_renamed_command_goes_by_its_real_name(start_redis, start_agent, probes):
    server = start_redis(rename_command=["DEBUG", "f00dfeed"])
    agent = watching(start_agent, server, probes=probes)
    server("f00dfeed", "SLEEP", 0.3)
    stall, = await_stalls(agent, cause="slow_command")
    assert stall["command"] == "DEBUG" and "f00dfeed" not in agent.get("/api/v1/stalls").lower()


@pytest.mark.parametrize("timeout", [0, 100])
def test_a_client_that_waits_for_data_after_a_pause_is_not_paused(either, start_agent, timeout):
    agent = watching(start_agent, either)
    worker = either.client()
    either("CLIENT", "PAUSE", 1, "WRITE")
    either("SET", "key", "value")
    worker.send("BLPOP", "jobs", timeout)
    for _ in range(2):
        await_fresh_poll(agent)
    either("RPUSH", "jobs", 1)
    await_fresh_poll(agent)
    either("DEBUG", "SLEEP", 0.1)
    await_stalls(agent, command="DEBUG")
    assert [it for it in agent.api("stalls")
            if it["cause"] == "paused" and it["duration_seconds"] > 0.9] == []


def test_without_probes_the_slow_log_shows_stalls_between_heartbeats(reference, start_agent):
    agent = watching(start_agent, reference, heartbeat_ms=0, probes="off")
    reference("DEBUG", "SLEEP", 0.1)
    await_stalls(agent, cause="slow_command")


def test_without_probes_a_stop_and_a_pause_are_named(reference, start_agent):
    agent = watching(start_agent, reference, probes="off")
    os.kill(reference.pid, signal.SIGSTOP)
    await_state(agent, "stalled")
    os.kill(reference.pid, signal.SIGCONT)
    await_stalls(agent, cause="stopped")
    reference("CLIENT", "PAUSE", 500)
    await_stalls(agent, cause="paused")


def test_without_a_password_stacks_name_the_command(start_redis, start_agent):
    server = start_redis(requirepass="not the agent's")
    server("DEBUG", "POPULATE", 400_000, "key", 1)
    (server.dir / "pid").write_text(str(server.pid))
    (server.dir / "agent.toml").write_text(
        f'[[target]]\nurl = "{server.url}"\npid-file = "{server.dir}/pid"\n')
    agent = start_agent(config=server.dir / "agent.toml")
    wait_until(lambda: agent.metrics()("cowbell_fork_duration_seconds_count") == 0)
    await_rest(server)
    server("KEYS", "*a*b*c*")
    await_stalls(agent, cause="slow_command", command="KEYS")


def test_a_stall_that_keeps_no_client_waiting_is_seen(start_redis, start_agent):
    """The agent is its only client, and its heartbeat is slow."""
    server = start_redis(lazyfree_lazy_expire="no")
    add_big_set(server, 800_000)
    agent = watching(start_agent, server, heartbeat_ms=1000)
    server("PEXPIRE", "big", 200)
    await_stalls(agent, cause="expiry")


def test_work_in_short_slices_is_no_stall(start_either, start_agent):
    server = start_either(maxmemory_policy="allkeys-lru")
    server("DEBUG", "POPULATE", 300_000, "key", 50)
    agent = watching(start_agent, server, heartbeat_ms=1000, stall_threshold_ms=50)
    before = server.info("cpu")["used_cpu_user"]
    server("CONFIG", "SET", "maxmemory", "8mb")
    wait_until(lambda: agent.api("targets")[0]["used_memory_bytes"] < 9 * MB)
    assert server.info("cpu")["used_cpu_user"] - before > 0.1
    server("DEBUG", "SLEEP", 0.06)
    await_stalls(agent, command="DEBUG")
    assert [it for it in agent.api("stalls") if it["split_seconds"]["user"] > 0.05] == []


SOAK_SECONDS = float(os.environ.get("COWBELL_SATURATION_SECONDS", 1.5))


@contextlib.contextmanager
def saturating(server, *options):
    command = ["nice", "redis-benchmark", "-p", str(server.port), "-t", "set,get", "-r", "10000",
               "-l", "-q", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as load:
        try:
            yield
            assert load.poll() is None
        finally:
            load.kill()


@pytest.mark.timeout(SOAK_SECONDS + 300)
@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_saturating_load_gives_no_stall_that_a_client_did_not_see(start_either, start_agent,
                                                                  tmp_path, transport):
    server = start_either(unixsocket=tmp_path / "s")
    agent = watching(start_agent, server)
    stalls = {}
    with Bystander(server.port, pause=0.001, shortest=0.002) as bystander, saturating(
            server, "-c", 50, "-P", 16, *(["-s", tmp_path / "s"] if transport == "unix" else [])):
        began = time.time()
        wait_until(lambda: server.info("stats")["total_commands_processed"] > 2000, "the load")
        ends = time.time() + SOAK_SECONDS
        while time.time() < ends:
            time.sleep(min(SOAK_SECONDS, 5))
            stalls |= {stall["id"]: stall for stall in agent.api("stalls")}
    commands = server.info("stats")["total_commands_processed"]
    causes = [stall["cause"] for stall in stalls.values()]
    print(f"{commands} commands; stalls:", {cause: causes.count(cause) for cause in set(causes)})
    for stall in stalls.values():
        start = stall["started_unix_ms"] / 1000
        end = start + stall["duration_seconds"]
        # A client may be answered just as a turn begins, and the server lose its CPU afterwards.
        unserved = sum(sorted((min(end, wait.answered) - max(start, wait.earliest)
                               for wait in bystander.waits if wait.answered > start
                               and wait.earliest < end), reverse=True)[:2])
        tolerance = max(0.2 * stall["duration_seconds"], 0.008)
        assert start < began or unserved >= stall["duration_seconds"] - tolerance, stall


def test_a_stall_under_saturating_load_is_named(either, start_agent):
    agent = watching(start_agent, either)
    with saturating(either, "-c", 20, "-P", 16):
        wait_until(lambda: either.info("stats")["total_commands_processed"] > 2000)
        either("EVAL", SPIN, 0, 30_000_000)
        await_stalls(agent, cause="slow_command", command="EVAL")


@pytest.mark.parametrize("program", [binary(), redis_binary(), *NEWER_PEERS],
                         ids=lambda program: Path(program).name)
def test_with_io_threads_the_command_threads_stalls_are_seen(start_server, start_agent, program):
    server = start_with_an_io_thread(functools.partial(start_server, program))
    before = server.info("cpu")["used_cpu_user_main_thread"]
    # Long enough for an agent on a busy host to ask its question meanwhile.
    script = ("EVAL", f"{SPIN} return {TURN}", 0, 75_000_000)
    server(*script)
    work = server.info("cpu")["used_cpu_user_main_thread"] - before
    agent = watching(start_agent, server)
    with saturating(server, "-c", 20, "-P", 16):
        wait_until(lambda: server.info("stats")["total_commands_processed"] > 2000)
        # Under load, a request may reach the command thread without its epoll knowing.
        # Redis 8 may even run two scripts in one turn, and they are then one stall.
        turns = collections.defaultdict(list)
        for number in range(10):
            began = time.time()
            turn = server(*script) or number
            turns[turn].append((began, time.time()))
    marked = time.time()
    server("DEBUG", "SLEEP", 0.1)
    wait_until(lambda: any(it["started_unix_ms"] / 1000 + it["duration_seconds"] > marked + 0.09
                           for it in agent.api("stalls")), "the last stall")
    stalls = agent.api("stalls")
    print([(it["started_unix_ms"], it["duration_seconds"], it["evidence"]) for it in stalls])
    scripts = [(it["started_unix_ms"] / 1000 + it["duration_seconds"] / 2,
                it["split_seconds"]["user"]) for it in stalls
               if it["split_seconds"]["user"] > work / 3 and "io_thread" not in it]
    for runs in turns.values():
        began, ended = runs[0][0], runs[-1][1]
        seen = sum(user for middle, user in scripts if began < middle < ended)
        assert seen > len(runs) * work / 3, turns


def test_a_throttled_fork_does_not_blame_page_tables(start_either, start_agent):
    with Cgroup("cpu") as group:
        server = on_base_pages(start_either, prefix=group.prefix)
        fill(server, 400)
        server("CONFIG", "SET", "rdb-key-save-delay", 100_000)
        agent = start_agent(server, heartbeat_ms=0)
        # What a group overspends is owed on one CPU, so a fork that moves may go unthrottled.
        os.sched_setaffinity(server.pid, [max(os.sched_getaffinity(0))])
        group.limit_cpu(1_000, 50_000)
        await_fresh_poll(agent)
        server("BGSAVE")
        os.kill(server.child(), signal.SIGKILL)
        group.limit_cpu(1_000_000, 50_000)
        save, = await_saves(agent, 1)
        # Newer kernels throttle on the way out of the call, older ones inside it.
        as_the_server_saw_it = server.info("stats")["latest_fork_usec"] / 1e6
        assert save["fork_page_table_seconds"] < as_the_server_saw_it / 3
        assert save["fork_throttled_seconds"] <= save["fork_off_cpu_seconds"]
        # The agent's own questions are throttled too, and those stalls are recorded first.
        wait_until(lambda: any(it["cause"] == "cpu_throttling" and "in a fork" in it["evidence"]
                               for it in agent.api("stalls")), "the fork's stall")
        assert agent.metrics()("cowbell_stalls_total", cause="fork") == 0
        assert agent.metrics()("cowbell_cpu_throttled_seconds_total") > 0


def test_a_stopped_server_is_stalled_and_delays_nothing(start_either, start_agent):
    stopped, other = start_either(), start_either()
    agent = watching(start_agent, stopped, other)
    os.kill(stopped.pid, signal.SIGSTOP)
    await_state(agent, "stalled", target=stopped.url)
    # The server is still stopped, so none of this can have waited for it.
    other("SET", "key", "value")
    wait_until(lambda: agent.metrics()("redis_db_keys", target=other.url, db="db0") == 1)
    metrics = agent.metrics()
    assert metrics("redis_up", target=stopped.url) == 1
    ongoing = agent.api(f"targets?target={stopped.url}")[0]["ongoing_stall"]
    assert ongoing["state"] == "stopped"
    wait_until(lambda: agent.metrics()("redis_up", target=stopped.url) == 0)
    assert metrics("redis_memory_used_bytes", target=stopped.url) is not None
    assert metrics("cowbell_target_state", target=other.url, state="up") == 1
    assert agent.metrics()("cowbell_stall_in_progress_seconds", target=stopped.url) > 14
    assert agent.tool("doctor").returncode == 2

    os.kill(stopped.pid, signal.SIGCONT)
    stall, = await_stalls(agent, cause="stopped")
    assert stall["id"] == ongoing["id"] and stall["duration_seconds"] > 14
    assert agent.metrics()("cowbell_stall_in_progress_seconds", target=stopped.url) < 14


def test_a_stall_is_kept_if_the_server_or_the_agent_does_not_outlive_it(start_redis, start_agent):
    killed, stopped = start_redis(), start_redis()
    agent = watching(start_agent, killed, stopped)
    killed.shared.send("DEBUG", "SLEEP", 1000)
    wait_until(lambda: agent.api("targets")[0].get("ongoing_stall", {}).get("state") == "blocked")
    os.kill(stopped.pid, signal.SIGSTOP)
    for server in (killed, stopped):
        await_state(agent, "stalled", target=server.url)
    killed.kill()
    wait_until(lambda: any(stall["split_seconds"]["blocked"] > 0.9
                           for stall in agent.api(f"stalls?target={killed.url}")))
    agent.stop()
    stall, = await_stalls(agent.start(), cause="stopped")
    assert "had not ended" in stall["evidence"] and stall["duration_seconds"] > 0.9


TWO_RUNS = """
import os, socket, sys, time
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
os.sched_setaffinity(0, [int(sys.argv[2])])
for name, seconds in ("longer", 0.3), ("shorter", 0.1):
    open("/proc/self/comm", "w").write(name)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    client.send(b"PING\\r\\n")
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    client.recv(7)
    # Until the server has slept, a second wait would be part of the first stall.
    while "(sleeping)" not in open(f"/proc/{sys.argv[3]}/status").read():
        time.sleep(0.001)
"""


def test_a_longer_run_just_before_does_not_hide_who_held_the_cpu(reference, start_agent):
    cpu = min(os.sched_getaffinity(0))  # A scene that may be playing holds the last.
    os.sched_setaffinity(reference.pid, [cpu])
    agent = watching(start_agent, reference)
    await_rest(reference)
    subprocess.run([sys.executable, "-c", TWO_RUNS, str(reference.port), str(cpu),
                    str(reference.pid)], check=True)
    reference("DEBUG", "SLEEP", 0.1)
    await_stalls(agent, command="DEBUG")
    evidence = "\n".join(it["evidence"] for it in agent.api("stalls"))
    assert "behind shorter" in evidence, evidence


def test_report_shows_one_stall_in_full(start_redis, start_agent, tmp_path):
    """Debian's Redis is stripped, so the names come from its dynamic symbols."""
    server = start_redis()
    server("DEBUG", "POPULATE", 400_000, "key", 1)
    agent = watching(start_agent, server)
    server("KEYS", "*a*b*c*")
    stall, = await_stalls(agent, command="KEYS")
    assert stall["id"] in agent.tool("report", "--since", "1h").stdout
    assert stall["advice"] in agent.tool("doctor").stdout
    shown = agent.tool("report", "--stall", stall["id"][:8], "--flame-graph", tmp_path / "f.svg")
    for text in ("KEYS took", stall["advice"], "running its own code", "keysCommand"):
        assert text in shown.stdout, shown.stderr
    titles = [title.text for title in ElementTree.parse(tmp_path / "f.svg").iterfind(".//{*}title")]
    share = next(title for title in titles if title.startswith("keysCommand")).split()[-1]
    assert float(share.rstrip("%")) > 70
    split = stall["split_seconds"]
    assert sum(stack["seconds"] for stack in stall["stacks"]) == pytest.approx(
        split["user"] + split["kernel"] + split["blocked"], rel=0.05)
    assert json.loads(agent.tool("report", "--stall", stall["id"], "--json").stdout) == stall
    missing = agent.tool("report", "--stall", "nothing")
    assert missing.returncode == 3 and "no stall" in missing.stderr
    agent.stop()
    assert await_stalls(agent.start(), id=stall["id"]) == [stall]


def functions_in(stall):
    return {frame for stack in stall.get("stacks", []) for frame in stack["frames"]}


def test_a_stripped_cowbell_has_names_too(start_server, start_agent, tmp_path):
    subprocess.run(["strip", binary(), "-o", tmp_path / "cowbell-server"], check=True)
    server = start_server(tmp_path / "cowbell-server")
    agent = watching(start_agent, server)
    server("EVAL", SPIN, 0, 30_000_000)
    stall, = await_stalls(agent, command="EVAL")
    assert {"main", "cowbell::Dispatcher::execute"} <= functions_in(stall)


def test_a_program_that_an_upgrade_replaced_keeps_its_names(start_server, start_agent, tmp_path):
    program = Path(shutil.copy(redis_binary(), tmp_path / "redis-server"))
    server = start_server(program)
    program.unlink()
    # As under the unit, which cannot open map_files.
    agent = watching(start_agent, server,
                     prefix=["setpriv", "--bounding-set", "-sys_admin,-checkpoint_restore"])
    server("DEBUG", "SLEEP", 0.2)
    stall, = await_stalls(agent, command="DEBUG")
    assert {"main", "debugCommand"} <= functions_in(stall)


def descendants_of(pid):
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return [found for child in map(int, children) for found in (child, *descendants_of(child))]


def test_a_servers_files_are_parsed_without_privileges(start_server, start_agent, tmp_path):
    program = Path(shutil.copy(redis_binary(), tmp_path / "redis-server"))
    program.chmod(0o700)
    server = start_server(program)
    agent = watching(start_agent, server)
    server("DEBUG", "SLEEP", 0.2)
    assert "debugCommand" in functions_in(await_stalls(agent, command="DEBUG")[0])
    reader, = [pid for pid in descendants_of(agent.process.pid)
               if str(program) in Path(f"/proc/{pid}/maps").read_text()]
    lines = Path(f"/proc/{reader}/status").read_text().splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    assert int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1"
    assert "0" not in status["Uid"].split()
    agent.stop()
    assert not Path(f"/proc/{reader}").exists()


def test_stalls_that_recur_with_each_save_are_said_to(start_redis, start_agent):
    server = start_redis()
    agent = watching(start_agent, server)
    for count in range(1, 4):
        await_no_child(server)
        server("DEBUG", "SLEEP", 0)
        server.shared.pipeline([("BGSAVE",), ("DEBUG", "SLEEP", 0.5)])
        stalls = await_stalls(agent, count, command="DEBUG")
        await_saves(agent, count)
    assert "pattern" not in stalls[1] and "with each save" in stalls[2]["pattern"]
    assert "with each save" in agent.tool("doctor").stdout


def test_a_stall_during_another_servers_save_says_so(start_redis, start_agent):
    stalled, saving = start_redis(), start_redis()
    saving("MSET", "a", 1, "b", 2, "c", 3)
    agent = watching(start_agent, stalled, saving)
    stalled("DEBUG", "SLEEP", 0.05)
    assert "coincides" not in await_stalls(agent, command="DEBUG")[0]
    start_held_save(saving)
    wait_until(lambda: agent.metrics()("cowbell_save_in_progress", target=saving.url, kind="rdb"))
    stalled("DEBUG", "SLEEP", 0.3)
    assert await_stalls(agent, 2, command="DEBUG")[1]["coincides"] == f"a snapshot of {saving.url}"


def test_records_of_the_first_version_open_whole(start_agent):
    released, = RELEASED_RECORDS.glob("*.jsonl")
    lines = [json.loads(line) for line in released.read_text().splitlines()]
    agent = start_agent("unix:///nonexistent/redis.sock")
    agent.stop()
    shutil.copy(released, agent.state_dir / "records")
    agent.start()
    for kind in ("save", "stall"):
        old = [line[kind] for line in lines if kind in line]
        new = agent.api(f"{kind}s")
        assert len(old) == len(new) > 0
        assert all(before.items() <= after.items() for before, after in zip(old, new))
    assert len({stall["id"] for stall in new}) == len(new)
