"""Only data evicts data, and INFO says why each key went."""

import os
import signal

import pytest

from harness import encode, parse_info, wait_until
from harness.replication import PROMPT, assert_in_step, follow

MB = 1 << 20
OOM = "OOM command not allowed when used memory > 'maxmemory'."
EVICTING = ["allkeys-lru", "allkeys-lfu", "allkeys-random",
            "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"]


def write(server, prefix, count, size, *options):
    return server.shared.pipeline(
        ["SET", f"{prefix}:{number:07}", "v" * size, *options] for number in range(count))


def causes(server):
    info = server.info()
    counts = {cause: info[f"evicted_keys_{cause}"]
              for cause in ("new_data", "lowered_limit", "overhead")}
    assert sum(counts.values()) == info["evicted_keys"]
    return {cause: count for cause, count in counts.items() if count}


def settle(server):
    """Waits until what counts against maxmemory is within it."""
    def is_within():
        info = server.info("memory")
        return info["used_memory"] - info["mem_not_counted_for_evict"] <= info["maxmemory"]

    wait_until(is_within, "eviction to catch up", timeout=300)


def make_full(server):
    info = server.info("memory")
    server("CONFIG", "SET", "maxmemory", info["used_memory"] - info["mem_not_counted_for_evict"])


@pytest.mark.parametrize("policy", EVICTING)
def test_a_policy_set_at_run_time_keeps_to_the_limit(either, policy):
    write(either, "lasting", 50, 10_000)
    either("CONFIG", "SET", "maxmemory", "4mb", "maxmemory-policy", policy)
    assert set(write(either, "timed", 800, 10_000, "EX", 1000)) == {"OK"}
    wait_until(lambda: either("DBSIZE") < 420)
    either("CONFIG", "SET", "maxmemory", 0)
    assert either("DBSIZE") + either.info()["evicted_keys"] == 850
    if policy.startswith("volatile"):
        assert len(either("KEYS", "lasting:*")) == 50


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_with_nothing_to_evict_only_growth_is_refused(start_either, policy):
    server = start_either(maxmemory_policy=policy)
    write(server, "k", 400, 10_000)
    server("CONFIG", "SET", "maxmemory", "2mb")
    assert server.shared.reply("SET", "a", 1) == OOM
    assert server("STRLEN", "k:0000000") == 10_000 and server("DEL", "k:0000000") == 1
    wait_until(lambda: server.info()["current_eviction_exceeded_time"] >= 20)

    server("FLUSHALL", "SYNC")
    assert server("SET", "a", 1) == "OK"
    info = server.info()
    assert info["current_eviction_exceeded_time"] == 0 and info["evicted_keys"] == 0
    assert 20 <= info["total_eviction_exceeded_time"] <= (info["uptime_in_seconds"] + 1) * 1000


def test_clients_that_stop_reading_push_no_key_out(start_cowbell):
    server = start_cowbell(maxmemory="100mb", maxmemory_policy="allkeys-lru")
    write(server, "k", 8000, 10_000)
    for client in range(30):
        server.client().send("MGET", *(f"k:{client * 200 + key:07}" for key in range(1000)))
    wait_until(lambda: server.info("commandstats").get("cmdstat_mget", {}).get("calls") == 30)
    assert server("SET", "a", 1) == "OK"
    info = server.info()
    assert info["db0"]["keys"] == 8001 and info["evicted_clients"] > 0
    assert info["mem_clients_normal"] <= (128 + 16) * MB


def test_clients_that_are_told_to_share_the_limit_are_named_as_the_cause(start_cowbell):
    server = start_cowbell(maxmemory="40mb", maxmemory_policy="allkeys-lru", maxmemory_clients=0)
    write(server, "k", 3500, 10_000)
    server.client().socket.sendall(encode(["ECHO", "x" * (10 * MB)])[:-10])
    wait_until(lambda: causes(server))
    assert causes(server).keys() == {"overhead"}


def test_a_limit_cut_to_a_tenth(start_cowbell):
    server = start_cowbell(maxmemory_policy="allkeys-lru")
    server("DEBUG", "POPULATE", 2_000_000, "key", 16)
    limit = server.info()["used_memory"] // 10
    _, left_when_next_served = server.shared.pipeline(
        [["CONFIG", "SET", "maxmemory", limit], ["DBSIZE"]])
    assert left_when_next_served > 1_900_000
    settle(server)
    left = server("DBSIZE")
    assert causes(server) == {"lowered_limit": 2_000_000 - left}

    server("FLUSHALL", "SYNC")
    server("CONFIG", "SET", "maxmemory-policy", "noeviction")
    for start in range(1_000_000, 2_000_000, 1000):
        pairs = (word for key in range(start, start + 1000) for word in (f"key:{key}", "v" * 16))
        if server.shared.reply("MSET", *pairs) == OOM:
            break
    # A table that has shrunk is sparser than one that has grown.
    assert left == pytest.approx(server("DBSIZE"), rel=0.1)


def test_eviction_does_not_feed_itself(start_cowbell):
    server = start_cowbell(maxmemory_policy="allkeys-lru", appendonly="yes",
                           notify_keyspace_events="Ee", **PROMPT)
    replicas = [follow(start_cowbell(**PROMPT), server) for _ in range(2)]
    server.client()("SUBSCRIBE", "__keyevent@0__:evicted")
    for replica in replicas:
        os.kill(replica.pid, signal.SIGSTOP)
    # Fills the kernel's buffers, so that whatever follows stays in the server.
    server("PUBLISH", "__keyevent@0__:evicted", "x" * (12 * MB))
    write(server, "old", 30_000, 100)
    make_full(server)

    write(server, "new", 3000, 100)
    settle(server)
    info = server.info()
    assert min(info["mem_clients_slaves"], info["mem_clients_normal"]) > 4 * MB
    assert causes(server) == {"new_data": pytest.approx(3000, rel=0.15)}

    for replica in replicas:
        os.kill(replica.pid, signal.SIGCONT)
    assert_in_step(replicas[0], server)
    digest = server("DEBUG", "DIGEST")
    assert server.restart(maxmemory=0)("DEBUG", "DIGEST") == digest


def test_a_replica_ignores_the_limit_unless_told_otherwise(start_cowbell):
    primary = start_cowbell(**PROMPT)
    replica = follow(start_cowbell(maxmemory="2mb", maxmemory_policy="allkeys-lru"), primary)
    write(primary, "k", 400, 10_000)
    assert_in_step(replica, primary)
    assert replica.info()["current_eviction_exceeded_time"] == 0
    replica("CONFIG", "SET", "replica-ignore-maxmemory", "no")
    wait_until(lambda: replica("DBSIZE") < 210)


def test_the_evictable_share_falls_in_plain_view_before_the_first_refusal(start_cowbell):
    server = start_cowbell(maxmemory="2mb", maxmemory_policy="volatile-lru")
    shares = []
    for batch in range(1000):
        replies = write(server, f"timed{batch}", 90, 1000, "EX", 1000)
        if OOM in replies + write(server, f"lasting{batch}", 10, 1000):
            break
        info = server.info()
        assert info["evictable_keys"] == info["db0"]["expires"]
        shares.append(info["evictable_keys"] / info["db0"]["keys"])
    assert shares[0] == 0.9 and server.info()["evictable_keys"] == 0
    assert len([share for share in shares if share < 0.1]) > 10


def test_due_keys_go_before_any_live_one(start_cowbell):
    server = start_cowbell(maxmemory_policy="allkeys-lru")
    server("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    server("DEBUG", "POPULATE", 100_000)
    write(server, "due", 100, 10_000, "PX", 1)
    wait_until(lambda: server.info()["overdue_keys_estimate"] >= 90)
    make_full(server)
    write(server, "new", 50, 10_000)
    settle(server)
    info = server.info()
    assert info["evicted_keys"] == 0 and info["expired_keys_active"] >= 50


def test_after_a_switch_to_lfu_old_keys_act_as_new_ones(start_cowbell):
    server = start_cowbell(maxmemory_policy="allkeys-lru", lfu_decay_time=0)
    server("SET", "a", 1)
    payload = server("DUMP", "a")
    for idle in range(256):
        server("RESTORE", idle, 0, payload, "IDLETIME", idle)
    server("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    assert {server("OBJECT", "FREQ", idle) for idle in range(256)} == {5}
    server("GET", 7)
    assert server("OBJECT", "FREQ", 7) == 6


def test_object_gives_what_the_policy_keeps(start_either):
    server = start_either(lfu_decay_time=0, lfu_log_factor=0)
    server("SET", "a", "text")
    server("RESTORE", "b", 0, server("DUMP", "a"), "IDLETIME", 1000)
    assert server("TTL", "b") == -1 and 1000 <= server("OBJECT", "IDLETIME", "b") < 1100
    assert server("TOUCH", "b") == 1 and server("OBJECT", "IDLETIME", "b") < 100
    assert "not selected" in server.shared.reply("OBJECT", "FREQ", "b")

    server("CONFIG", "SET", "maxmemory-policy", "volatile-lfu")
    server.shared.pipeline([["SET", "c", "text"], *[["GET", "c"]] * 10, ["APPEND", "c", "s"],
                            ["SET", "c", "other"], ["EXISTS", "c"], ["TYPE", "c"]])
    assert server("OBJECT", "FREQ", "c") == 17
    assert "not tracked" in server.shared.reply("OBJECT", "IDLETIME", "c")


def test_what_evictions_freed_and_cost_and_how_idle_the_victims_were(start_cowbell):
    server = start_cowbell(maxmemory_policy="allkeys-lru", maxmemory_eviction_tenacity=100,
                           latency_monitor_threshold=1)
    server("SET", "a", 1)
    payload = server("DUMP", "a")
    for key, idle in enumerate([700, 700, 700, 4000, 4000, 100_000]):
        server("RESTORE", key, 0, payload, "IDLETIME", idle)
    server("DEBUG", "POPULATE", 50_000)
    before, _, after = server.shared.pipeline(
        [["INFO"], ["CONFIG", "SET", "maxmemory", 1], ["INFO"]])
    before, after = parse_info(before), parse_info(after)

    assert after["evicted_keys"] == 50_007 and after["evictable_keys"] == 0
    assert after["evicted_bytes"] == before["allocator_allocated"]
    idle = after["evicted_idle_seconds"]
    assert [idle[bound] - 50_001 for bound in ("600", "3600", "21600", "86400", "inf")] == [
        0, 3, 5, 5, 6]
    assert 110_100 <= idle["sum"] <= 110_100 + 50_007 * (after["uptime_in_seconds"] + 1)
    spent_us = after["eviction_cpu_microseconds"]
    assert 1000 < spent_us <= after["server_time_usec"] - before["server_time_usec"]
    assert {row[0]: row[3] for row in server("LATENCY", "LATEST")}[b"eviction-cycle"] == (
        spent_us // 1000)

    server("CONFIG", "RESETSTAT")
    info = server.info()
    assert causes(server) == {} and set(info["evicted_idle_seconds"].values()) == {0}
    assert info["evicted_bytes"] == info["eviction_cpu_microseconds"] == 0
