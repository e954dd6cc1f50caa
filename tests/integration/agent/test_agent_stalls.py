"""Real stalls of each kind, on our server and on Redis, and the cause that the agent names."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from agent_steps import (MB, await_fresh_poll, await_no_child, await_saves, await_state, child_of,
                         fill, start_held_save)
from harness import wait_until
from harness.cgroup import Cgroup


def stall_of(agent, action, prepare=lambda: None):
    """The longest stall during `action`. It is tried again only if other processes took the CPU."""
    for _ in range(4):
        prepare()
        await_fresh_poll(agent)
        began = time.time() * 1000
        action()
        ended = time.time() * 1000
        await_fresh_poll(agent)
        stalls = [stall for stall in agent.api("stalls") if stall["started_unix_ms"] <= ended
                  and stall["started_unix_ms"] + stall["duration_seconds"] * 1000 >= began]
        assert stalls, f"no stall in {ended - began:.0f} ms"
        longest = max(stalls, key=lambda stall: stall["duration_seconds"])
        if "busy host" not in longest["evidence"]:
            break
    print(longest)
    return longest


def on_base_pages(start, **options):
    return start(huge_pages="no" if start.args[0].name == "cowbell-server" else None, **options)


@pytest.mark.parametrize("probes", ["auto", "off"])
def test_a_slow_command_is_named_without_its_arguments(either, start_agent, probes):
    agent = start_agent(either, probes=probes)
    stall = stall_of(agent, lambda: either("DEBUG", "SLEEP", "0.4012345"))
    assert stall["cause"] == "slow_command"
    assert stall["evidence"].startswith("DEBUG took")
    assert stall["duration_seconds"] >= 0.4
    assert "4012345" not in agent.get("/api/v1/stalls")
    metrics = agent.metrics()
    assert metrics("cowbell_stalls_total", cause="slow_command") == 1
    assert metrics("cowbell_stall_seconds_total", cause="slow_command") == stall["duration_seconds"]


def test_the_slow_log_shows_stalls_without_a_heartbeat(either, start_agent):
    agent = start_agent(either, heartbeat_ms=0)
    await_fresh_poll(agent)
    either("DEBUG", "SLEEP", 0.1)
    wait_until(lambda: agent.metrics()("cowbell_stalls_total", cause="slow_command") == 1)
    assert either.info("commandstats").get("cmdstat_ping") is None


@pytest.mark.parametrize("probes", ["auto", "off"])
def test_fork(start_either, start_agent, probes):
    server = on_base_pages(start_either)
    fill(server, 400)
    agent = start_agent(server, stall_threshold_ms=2, heartbeat_ms=1, probes=probes)

    def fork():
        server("BGSAVE")

    def end_any_child():
        if server.info("persistence")["rdb_bgsave_in_progress"]:
            os.kill(child_of(server), signal.SIGKILL)
        await_no_child(server)

    server("CONFIG", "SET", "rdb-key-save-delay", 100_000)
    stall = stall_of(agent, fork, end_any_child)
    assert stall["cause"] == "fork"
    assert ("page tables" in stall["evidence"]) == (probes == "auto")


def test_cow_faults(start_either, start_agent):
    server = on_base_pages(start_either)
    pages = 30_000
    every_page = [word for page in range(pages) for word in ("INCRBY", "u8", page * 4096 * 8, 1)]
    server("SETRANGE", "big", pages * 4096, "x")
    server("BITFIELD", "big", *every_page)
    server("MSET", "a", 1, "b", 2, "c", 3)
    agent = start_agent(server, stall_threshold_ms=20, heartbeat_ms=5)

    def share_the_pages():
        if server.info("persistence")["rdb_bgsave_in_progress"]:
            os.kill(child_of(server), signal.SIGKILL)
        await_no_child(server)
        start_held_save(server)

    stall = stall_of(agent, lambda: server("BITFIELD", "big", *every_page), share_the_pages)
    assert stall["cause"] == "cow"


def test_disk(start_either, start_agent):
    server = start_either(rdbcompression="no", rdbchecksum="no")
    fill(server, 150)
    agent = start_agent(server, stall_threshold_ms=20, heartbeat_ms=5)
    assert stall_of(agent, lambda: server("SAVE"))["cause"] == "disk"


# Each page is mapped many times over, so taking one back costs far more than filling a new one.
HOLD_A_FILE = """
import mmap, sys
with open(sys.argv[1], "wb+") as file:
    file.truncate(100 << 20)
    views = [mmap.mmap(file.fileno(), 0) for _ in range(40)]
for view in views:
    view.madvise(mmap.MADV_RANDOM)
    view[::4096]
print(flush=True)
sys.stdin.read()
"""


def test_reclaim(start_either, start_agent):
    with Cgroup("memory") as group, contextlib.ExitStack() as holders:
        group.limit_memory(128 * MB)
        server = on_base_pages(start_either, prefix=group.prefix)
        agent = start_agent(server, stall_threshold_ms=20, heartbeat_ms=5)

        def fill_the_group_with_a_mapped_file():
            server("FLUSHALL")
            holders.close()
            holder = holders.enter_context(subprocess.Popen(
                [*group.prefix, sys.executable, "-c", HOLD_A_FILE, server.dir / "ballast"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert holder.stdout.readline()

        stall = stall_of(agent, lambda: fill(server, 80), fill_the_group_with_a_mapped_file)
        assert stall["cause"] == "reclaim"
        assert 0 < agent.metrics()("cowbell_memory_headroom_bytes", scope="cgroup") < 48 * MB


def test_cpu_throttling(start_either, start_agent):
    with Cgroup("cpu") as group:
        server = start_either(prefix=group.prefix)
        group.limit_cpu(20_000, 300_000)
        agent = start_agent(server)
        stall = stall_of(agent, lambda: server("EVAL", "for i = 1, 2e7 do end", 0))
        assert stall["cause"] == "cpu_throttling"
        assert agent.metrics()("cowbell_cpu_throttled_seconds_total") > 0.2


def test_a_throttled_fork_does_not_blame_page_tables(start_either, start_agent):
    with Cgroup("cpu") as group:
        server = on_base_pages(start_either, prefix=group.prefix)
        fill(server, 400)
        server("CONFIG", "SET", "rdb-key-save-delay", 100_000)
        agent = start_agent(server, heartbeat_ms=0)
        group.limit_cpu(1_000, 50_000)
        await_fresh_poll(agent)
        server("BGSAVE")
        os.kill(child_of(server), signal.SIGKILL)
        group.limit_cpu(1_000_000, 50_000)
        save, = await_saves(agent, 1)
        # Newer kernels throttle on the way out of the call, older ones inside it.
        as_the_server_saw_it = server.info("stats")["latest_fork_usec"] / 1e6
        assert save["fork_page_table_seconds"] < as_the_server_saw_it / 3
        assert save["fork_throttled_seconds"] <= save["fork_off_cpu_seconds"]
        assert agent.metrics()("cowbell_stalls_total", cause="fork") == 0
        assert agent.metrics()("cowbell_stalls_total", cause="cpu_throttling") > 0


def test_eviction(start_either, start_agent):
    server = start_either(maxmemory_policy="allkeys-lru", maxmemory_eviction_tenacity=100)
    agent = start_agent(server, stall_threshold_ms=20, heartbeat_ms=5)

    def refill():
        server("CONFIG", "SET", "maxmemory", 0)
        server("DEBUG", "POPULATE", 300_000, "key", 50)

    def evict():
        server("CONFIG", "SET", "maxmemory", "10mb")
        server("SET", "one", "more")

    assert stall_of(agent, evict, refill)["cause"] == "eviction"


def test_expiry(start_either, start_agent):
    server = start_either(lazyfree_lazy_expire="no")
    agent = start_agent(server, stall_threshold_ms=5, heartbeat_ms=2)

    def build():
        for start in range(0, 600_000, 50_000):
            server("SADD", "big", *(b"member:%d" % n for n in range(start, start + 50_000)))

    def expire():
        server("PEXPIRE", "big", 1)
        wait_until(lambda: server("DBSIZE") == 0)

    assert stall_of(agent, expire, build)["cause"] == "expiry"


def test_a_stopped_server_is_stalled_and_delays_nothing(start_either, start_agent):
    stopped, other = start_either(), start_either()
    agent = start_agent(stopped, other)
    os.kill(stopped.pid, signal.SIGSTOP)
    await_state(agent, "stalled", target=stopped.url)
    # The server is still stopped, so none of this can have waited for it.
    other("SET", "key", "value")
    wait_until(lambda: agent.metrics()("redis_db_keys", target=other.url, db="db0") == 1)
    metrics = agent.metrics()
    assert metrics("redis_up", target=stopped.url) == 1
    wait_until(lambda: agent.metrics()("redis_up", target=stopped.url) == 0)
    assert metrics("redis_memory_used_bytes", target=stopped.url) is not None
    assert metrics("cowbell_target_state", target=other.url, state="up") == 1
    assert agent.tool("doctor").returncode == 2

    os.kill(stopped.pid, signal.SIGCONT)
    await_state(agent, "up", target=stopped.url)
    stall = max(agent.api(f"stalls?target={stopped.url}"), key=lambda it: it["duration_seconds"])
    assert stall["cause"] == "unknown" and "stopped" in stall["evidence"]
    assert stall["duration_seconds"] > 1


def test_a_busy_script_is_one_stall(start_either, start_agent):
    server = start_either(busy_reply_threshold=100)
    agent = start_agent(server)
    server.client().send("EVAL", "while true do end", 0)
    await_state(agent, "stalled")
    server("SCRIPT", "KILL")
    await_state(agent, "up")
    long_ones = [stall for stall in agent.api("stalls") if stall["duration_seconds"] > 0.9]
    assert [stall["cause"] for stall in long_ones] == ["slow_command"]
