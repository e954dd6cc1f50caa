"""Due keys go promptly, large values go in the background, and memory goes back to the kernel."""

from pathlib import Path

import pytest

from harness import encode, parse_info, wait_until
from harness.replication import PROMPT, catch_up, follow

MB = 1 << 20


def now_ms(server):
    return server.info("server")["server_time_usec"] // 1000


def wait_past(server, expiry_ms):
    wait_until(lambda: now_ms(server) > expiry_ms)


def set_many(server, prefix, count, *options):
    server("EVAL", """for i = 1, tonumber(ARGV[2]) do
                        redis.call('SET', ARGV[1] .. i, 'v', unpack(ARGV, 3)) end""",
           0, prefix, count, *options)


def atomically(server, *commands):
    """No upkeep comes between these."""
    return server.shared.pipeline([["MULTI"], *commands, ["EXEC"]])[-1]


def add_large_set(server, key, members=1000):
    server("SADD", key, *(f"member{number}" for number in range(members)))


def test_a_few_due_keys_among_a_million_long_lived(cowbell):
    set_many(cowbell, "long", 1_000_000, "EX", 100_000)
    set_many(cowbell, "short", 100, "PX", 20)
    wait_until(lambda: cowbell("DBSIZE") == 1_000_000)
    info = cowbell.info()
    assert (info["expired_keys_active"], info["expired_keys_lazy"]) == (100, 0)
    assert info["overdue_keys_estimate"] == 0


def test_expiries_by_path_and_their_lag(cowbell):
    cowbell("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    set_many(cowbell, "long", 700, "EX", 1000)
    _, expiry = atomically(
        cowbell, ["EVAL", "for i = 1, 300 do redis.call('SET', i, 1, 'PX', 1) end", 0],
        ["PEXPIRETIME", 1])
    wait_past(cowbell, expiry + 50)
    info = cowbell.info()
    assert (info["overdue_keys_estimate"], info["expired_stale_perc"]) == (300, 30.0)

    assert cowbell("EXISTS", *range(1, 101)) == 0
    cowbell("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: cowbell("DBSIZE") == 700)
    info = cowbell.info()
    assert [info[f"expired_keys{path}"] for path in ("", "_lazy", "_active")] == [300, 100, 200]
    assert info["overdue_keys_estimate"] == 0
    assert 50 < info["expiry_lag_milliseconds"] / 300 <= now_ms(cowbell) - expiry

    cowbell("CONFIG", "RESETSTAT")
    info = cowbell.info()
    assert info["expired_keys"] == info["expiry_lag_milliseconds"] == 0


def test_mass_expiry_keeps_to_its_share_of_each_tick(start_cowbell):
    server = start_cowbell(hz=500)
    server("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    set_many(server, "k", 100_000, "PX", 1)
    server("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: server("DBSIZE") == 0)
    info = server.info()
    assert info["expired_time_cap_reached_count"] > 0
    assert 0 < info["expire_cycle_cpu_milliseconds"] <= (info["uptime_in_seconds"] + 1) * 1000


def test_time_stands_still_in_a_transaction_and_a_script(cowbell):
    assert atomically(cowbell, ["SET", "a", 1, "PX", 1], ["DEBUG", "SLEEP", 0.01],
                      ["GET", "a"])[-1] == b"1"
    assert cowbell("EVAL", """redis.call('SET', 'b', 1, 'PX', 1)
                              for i = 1, 1e6 do end
                              return redis.call('GET', 'b')""", 0) == b"1"


def test_a_replica_hides_a_due_key_and_waits_for_its_primary(start_cowbell):
    primary = start_cowbell(**PROMPT)
    replica = follow(start_cowbell(), primary)
    primary("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    _, expiry = atomically(primary, ["SET", "a", 1, "PX", 50], ["PEXPIRETIME", "a"])
    catch_up(replica, primary)
    wait_past(replica, expiry + 200)
    assert replica("GET", "a") is None and replica("DBSIZE") == 1
    primary("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: replica("DBSIZE") == 0)


def test_no_client_waits_for_a_huge_list_that_expires(cowbell):
    push = encode(["RPUSH", "list", *(f"item{number}" for number in range(10_000))])
    for _ in range(300):
        cowbell.shared.socket.sendall(push)
        length = cowbell.shared.read()
    assert length == 3_000_000
    size = cowbell("MEMORY", "USAGE", "list")
    cowbell("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    wait_past(cowbell, atomically(cowbell, ["PEXPIRE", "list", 1], ["PEXPIRETIME", "list"])[1])

    exists, info = atomically(cowbell, ["EXISTS", "list"], ["INFO"])
    assert exists == 0 and parse_info(info)["lazyfree_pending_objects"] == 1
    assert parse_info(info)["lazyfree_pending_bytes"] == pytest.approx(size, abs=100)
    wait_until(lambda: cowbell.info()["lazyfreed_objects"] == 1)
    info = cowbell.info()
    assert info["lazyfree_pending_bytes"] == info["allocator_allocated"] == 0


@pytest.mark.parametrize("directive, commands", [
    ("user-del", [["DEL", "a"]]),
    ("user-flush", [["FLUSHALL"]]),
    ("server-del", [["SET", "a", 1]]),
    ("server-del", [["SET", "b", 1], ["RENAME", "b", "a"]]),
    ("expire", [["PEXPIRE", "a", 1]]),
    ("expire", [["PEXPIRE", "a", -1]]),
    ("eviction", [["CONFIG", "SET", "maxmemory", 1], ["CONFIG", "SET", "maxmemory", 0]]),
], ids=lambda value: value if isinstance(value, str) else value[-1][0])
def test_freeing_is_lazy_until_its_directive_says_no(start_cowbell, directive, commands):
    server = start_cowbell(maxmemory_policy="allkeys-lru")
    for _ in ("by default", "after no"):
        server("DEL", "a")
        add_large_set(server, "a", 5000)
        server.shared.pipeline(commands)
        wait_until(lambda: server.info()["allocator_allocated"] < 1000)
        assert server.info()["lazyfreed_objects"] == 1
        server("CONFIG", "SET", f"lazyfree-lazy-{directive}", "no")


def test_unlink_and_async_are_lazy_whatever_the_directives(start_either):
    server = start_either(lazyfree_lazy_user_del="no", lazyfree_lazy_user_flush="no")
    for freed, command in enumerate([["UNLINK", "a"], ["FLUSHALL", "ASYNC"]], 1):
        add_large_set(server, "a", 5000)
        server(*command)
        wait_until(lambda: server.info()["lazyfreed_objects"] == freed)


def test_values_that_wait_to_be_freed_do_not_pile_up(cowbell):
    cowbell("SADD", "a", *(f"{number:01000}" for number in range(1000)))
    atomically(cowbell, *[["COPY", "a", "b", "REPLACE"]] * 200)
    assert cowbell.info()["used_memory_peak"] < 30 * MB


# Strings of 16 bytes to 16 KB, with a large set, sorted set, hash and list now and then.
CHURN = """
local first, last, scale = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local text = string.rep('x', 40000)
for key = first, last do
  redis.call('SET', key, text:sub(1, 2 ^ (4 + 10 * math.random()) * scale))
  local part, group = key .. text:sub(1, math.random(300)), math.random(0, 49)
  redis.call(unpack(({{'SADD', 'set' .. group, part}, {'ZADD', 'zset' .. group, key, part},
    {'HSET', 'hash' .. group, key, part}, {'RPUSH', 'list' .. group, part}})[key % 4 + 1]))
end"""
THIN_OUT = "for key = 1, ARGV[1] do if math.random() < 0.6 then redis.call('DEL', key) end end"


def test_resident_memory_returns_to_what_is_used_after_churn(cowbell):
    def resident():
        return int(Path(f"/proc/{cowbell.pid}/statm").read_text().split()[1]) * 4096

    cowbell("EVAL", CHURN, 0, 1, 80_000, 1)
    cowbell("EVAL", CHURN, 0, 40_001, 110_000, 1.7)
    _, digest, info = atomically(cowbell, ["EVAL", THIN_OUT, 0, 110_000], ["DEBUG", "DIGEST"],
                                 ["INFO"])
    assert parse_info(info)["mem_fragmentation_ratio"] > 1.8

    wait_until(lambda: resident() <= 1.2 * cowbell.info()["used_memory"], "compaction")
    assert cowbell("DEBUG", "DIGEST") == digest
    # Memory may still be going back.
    before, info, after = resident(), cowbell.info(), resident()
    assert 0.9 * min(before, after) <= info["used_memory_rss"] <= 1.1 * max(before, after)
    assert info["used_memory"] < resident()
