"""What the server samples, and the eviction policies that Redis 7.0 lacks."""

import collections
import os
import random
from pathlib import Path

import pytest

from harness import Error, wait_until
from harness.replication import catch_up, follow

VALUE = b"v" * 1000


def write(client, prefix, keys, value=VALUE, *options):
    client.pipeline(("SET", f"{prefix}:{number}", value, *options) for number in range(keys))


def held(server, prefix, keys):
    return server("EXISTS", *(f"{prefix}:{number}" for number in range(keys)))


def test_samples_add_up_by_client_and_prefix(start_cowbell):
    server = start_cowbell(maxmemory="4mb", maxmemory_policy="allkeys-lru")
    big, small = server.client(), server.client()
    big("CLIENT", "SETNAME", "big")
    write(small, "old", 1000)
    server("KEYSTATS", "SAMPLES")  # Ends the period. Within one, samples are merged by chance.
    big("EVAL", "for i = 1, 2500 do redis.call('SET', 'new:' .. i, ARGV[1]) end", 0, VALUE)
    period, writes, _ = server("KEYSTATS", "SAMPLES")
    written = collections.Counter()
    for key, weight, command, _, name in writes:
        written[key.partition(b":")[0], command, name] += weight
    assert written == pytest.approx(
        {(b"old", b"set", b""): 1.05e6, (b"new", b"set", b"big"): 2.6e6}, rel=0.15)

    server("CONFIG", "SET", "maxmemory", "2mb")
    wait_until(lambda: server.info()["current_eviction_exceeded_time"] == 0
               and server.info()["used_memory_dataset"] < 2 << 20)
    _, writes, evictions = server("KEYSTATS", "SAMPLES", period)
    assert writes == []
    assert sum(weight for _, weight in evictions) == pytest.approx(server.info()["evicted_bytes"],
                                                                   rel=0.1)


def test_hot_keys_are_found_among_many(cowbell):
    write(cowbell.shared, "k", 3000, "v")
    chance = random.Random(1)

    def hottest():
        cowbell.shared.pipeline(("GET", "k:7" if at % 4 == 0 else f"k:{chance.randrange(3000)}")
                                for at in range(2000))
        return cowbell("KEYSTATS", "HOT")
    assert wait_until(hottest)[0][:2] == [b"k:7", 0]


def test_sizes_cover_every_key_once_and_agree_with_memory_usage(cowbell):
    write(cowbell.shared, "page", 2500)
    write(cowbell.shared, "session", 700, "v", "EX", 1000)
    cowbell("RPUSH", "queue:mail", *[VALUE] * 300)
    totals, biggest, cursor = collections.defaultdict(lambda: [0, 0, 0]), [], None
    while cursor != b"0":
        cursor, prefixes, keys = cowbell("KEYSTATS", "SIZES", cursor or 0, 1)
        biggest += keys
        for prefix, *figures in prefixes:
            totals[prefix] = [a + b for a, b in zip(totals[prefix], figures)]
    assert {prefix: (keys, timed) for prefix, (keys, _, timed) in totals.items()} == {
        b"page:*": (2500, 0), b"session:*": (700, 700), b"queue:*": (1, 0)}
    assert max(biggest, key=lambda key: key[1]) == [
        b"queue:mail", pytest.approx(cowbell("MEMORY", "USAGE", "queue:mail"), abs=32)]


def test_bad_arguments_and_users_without_admin_rights_are_refused(cowbell):
    for words in (["SIZES", "x", 1], ["SIZES", 0, 0], ["SAMPLES", -1], ["SAMPLES", 1, 2], ["X"]):
        assert isinstance(cowbell.shared.reply("KEYSTATS", *words), Error), words
    cowbell("SET", "a", 1)
    assert cowbell("KEYSTATS", "SIZES", 2**63 - 1, 1)[0] == b"0"
    cowbell("ACL", "SETUSER", "app", "on", "nopass", "~app:*", "+@all", "-@dangerous")
    client = cowbell.client()
    client("AUTH", "app", "")
    assert client.reply("KEYSTATS", "HOT").startswith("NOPERM")


def read_aside(server, keys):
    for start in range(0, len(keys), 50):
        batch = keys[start:start + 50]
        found = server("MGET", *batch)
        server.shared.pipeline(("SET", key, VALUE) for key, hit in zip(batch, found) if not hit)


@pytest.mark.parametrize("deleted", [False, True])
def test_the_forecast_knows_that_memory_ends_a_loop_but_not_invalidations(start_cowbell, deleted):
    server = start_cowbell(maxmemory="1mb", maxmemory_policy="allkeys-lru")
    keys = [f"k:{number}" for number in range(1400)]
    for turn in range(4):
        if turn == 1:
            server("CONFIG", "RESETSTAT")
        read_aside(server, keys)
        for start in range(0, len(keys) if deleted else 0, 100):
            server("DEL", *keys[start:start + 100])
    info = server.info()
    curve = info["forecast_miss_ratio"]
    assert curve["1"] == pytest.approx(info["keyspace_misses"] / 4200, abs=0.001)
    assert curve["1"] > 0.3
    assert curve["4"] == pytest.approx(1 if deleted else 0, abs=0.05)


def test_sampling_can_be_turned_off(start_cowbell):
    server = start_cowbell(maxmemory="1mb", maxmemory_policy="allkeys-lru", keystats="no")
    read_aside(server, [f"k:{number}" for number in range(2000)])
    assert "forecast_miss_ratio" not in server.info()
    assert server("KEYSTATS", "SAMPLES")[1:] == [[], []]


def programs_with_lrm():
    peers = [Path(path) for path in os.environ.get("COWBELL_PEERS", "").split(":") if path]
    return [None] + [peer for peer in peers if b"allkeys-lrm" in peer.read_bytes()]


@pytest.mark.parametrize("program", programs_with_lrm())
def test_under_lrm_only_a_change_makes_a_key_recent(start_cowbell, start_server, program):
    server = (start_server(program, maxmemory_policy="allkeys-lrm") if program
              else start_cowbell(maxmemory_policy="allkeys-lrm"))
    commands = {"HGET {} f": False, "TOUCH {}": False, "HSETNX {} f w": False,
                "HDEL {} absent": False, "HSET {} g v": True, "EXPIRE {} 99": True,
                "SET {} v": True}
    server.shared.pipeline(("HSET", command, "f", "v") for command in commands)
    wait_until(lambda: server("OBJECT", "IDLETIME", "SET {} v") >= 2)
    for command, changes in commands.items():
        words = [command if word == "{}" else word for word in command.split()]
        *_, (_, idle) = server.shared.pipeline(
            [["MULTI"], words, ["OBJECT", "IDLETIME", command], ["EXEC"]])
        assert (idle < 2) == changes, command


@pytest.mark.parametrize("policy", ["allkeys-lrm", "volatile-lrm"])
def test_lrm_evicts_what_was_written_first_however_often_it_is_read(start_cowbell, policy):
    server = start_cowbell(maxmemory_policy=policy, maxmemory_samples=10)
    write(server.shared, "read", 1000, VALUE, "EX", 1000)
    wait_until(lambda: server("OBJECT", "IDLETIME", "read:999") >= 1)
    write(server.shared, "unread", 1000, VALUE, "EX", 1000)
    wait_until(lambda: server("OBJECT", "IDLETIME", "unread:999") >= 1)
    server("MGET", *(f"read:{number}" for number in range(1000)))
    server("CONFIG", "SET", "maxmemory", server.info()["used_memory_dataset"] * 3 // 4)
    wait_until(lambda: server("DBSIZE") < 1550)
    assert held(server, "unread", 1000) > 980


def test_adaptive_counts_survive_a_restart_and_its_tables_are_in_used_memory(start_cowbell):
    server = start_cowbell(maxmemory="2mb", maxmemory_policy="allkeys-adaptive")
    for turn in range(20):
        read_aside(server, [f"hot:{number}" for number in range(100)])
        write(server.shared, f"once{turn}", 200)
    info = server.info()
    assert info["maxmemory_policy"] == "allkeys-adaptive"
    assert 0 < info["mem_eviction_policy"] <= info["used_memory"] - info["allocator_allocated"]
    frequency = server("OBJECT", "FREQ", "hot:1")
    assert frequency > 10
    server("SAVE")
    server.restart()
    assert server("OBJECT", "FREQ", "hot:1") == frequency
    write(server.shared, "scan", 3000)
    assert held(server, "hot", 100) > 95


@pytest.mark.parametrize("kind", ["cowbell", "redis"])
def test_a_promoted_replica_keeps_the_keys_that_were_read(start_cowbell, request, kind):
    primary = start_cowbell(maxmemory="100mb", maxmemory_policy="allkeys-lfu",
                            repl_diskless_sync_delay=0)
    replica = request.getfixturevalue(f"start_{kind}")(maxmemory_policy="allkeys-lfu",
                                                       lfu_decay_time=0, maxmemory_samples=10)
    follow(replica, primary)
    client = primary.client(db=3)
    write(client, "cold", 3000)
    write(client, "hot", 30)
    catch_up(replica, primary)
    copy = replica.client(db=3)
    hot = [f"hot:{number}" for number in range(30)]

    def all_touched():
        client.pipeline(("GET", key) for key in hot * 5)
        return min(copy.pipeline(("OBJECT", "FREQ", key) for key in hot)) > 5
    wait_until(all_touched)
    catch_up(replica, primary)
    replica("REPLICAOF", "NO", "ONE")
    replica("CONFIG", "SET", "maxmemory", replica.info()["used_memory"] - (2 << 20))
    wait_until(lambda: copy("DBSIZE") < 1600)
    assert copy("EXISTS", *hot) == 30


@pytest.mark.parametrize("directives, paused", [
    ({"maxmemory": 0}, False), ({"maxmemory_policy": "allkeys-random"}, False),
    ({"repl_hot_keys": "no"}, False), ({}, True)])
def test_reads_leave_the_stream_alone_where_they_must(start_cowbell, directives, paused):
    primary = start_cowbell(**{"maxmemory": "100mb", "maxmemory_policy": "allkeys-lru", "hz": 100,
                               "repl_diskless_sync_delay": 0, "repl_ping_replica_period": 3600,
                               **directives})
    replica = follow(start_cowbell(), primary)
    primary("SET", "k", "v")
    catch_up(replica, primary)
    if paused:
        primary("CLIENT", "PAUSE", 60_000, "WRITE")
    offset = primary.info()["master_repl_offset"]
    wait_until(lambda: primary("GET", "k") and primary("KEYSTATS", "HOT"), "a second of reads")
    assert primary.info()["master_repl_offset"] == offset
