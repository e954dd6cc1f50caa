"""Corners of Redis's behaviour that random commands from one client do not reach."""

import re
from pathlib import Path

import pytest

from harness import Error, Push, binary, wait_until
from harness.peers import REDIS_8, VALKEY, peer
from harness.random_commands.pools import payload

READER = "#!lua flags=no-writes\nreturn redis.call('get', KEYS[1])"


def wait_for_blocked(server, count):
    wait_until(lambda: server.info("clients")["blocked_clients"] == count)


def leave_expired(server, client, key):
    """Gives the key a TTL that passes, with nothing to reclaim it."""
    server("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    client("PEXPIRE", key, 100)
    due_ms = client("PEXPIRETIME", key)
    wait_until(lambda: server.info("server")["server_time_usec"] > (due_ms + 2) * 1000)


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_a_limit_that_holds_nothing_refuses_the_first_write(start_either, policy):
    server = start_either(maxmemory=1, maxmemory_policy=policy)
    assert server.shared.reply("SET", "k", "v").startswith("OOM")
    info = server.info("everything")
    assert (info["errorstat_OOM"], info["cmdstat_set"]["rejected_calls"]) == ({"count": 1}, 1)
    assert server("GET", "k") is None


def test_a_script_that_declares_no_writes_runs_while_writes_are_paused(either):
    either("SET", "k", "v")
    sha = either("SCRIPT", "LOAD", READER)
    either("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function{function_name='f', "
           "flags={'no-writes'}, callback=function() return 1 end}")
    client = either.client(timeout=10)
    either("CLIENT", "PAUSE", 600_000, "WRITE")
    assert client.pipeline([("EVAL", READER, 1, "k"), ("EVALSHA", sha, 1, "k"), ("FCALL", "f", 0),
                            ("MULTI",), ("EVAL", READER, 1, "k"), ("EXEC",)]) == [
        b"v", b"v", 1, "OK", "QUEUED", [b"v"]]
    client.send("EVAL", "return 1", 0)
    wait_for_blocked(either, 1)


@pytest.mark.parametrize("program", [binary, lambda: peer(REDIS_8), lambda: peer(VALKEY)],
                         ids=["cowbell", REDIS_8, VALKEY])
def test_a_script_is_tracked_by_the_keys_that_it_reads(start_server, program):
    server = start_server(program())
    client = server.client(3)
    client("CLIENT", "TRACKING", "ON")
    client("EVAL", "redis.call('get', 'read') redis.call('set', 'written', 1)", 1, "declared")
    server("MSET", "declared", 2, "written", 2, "read", 2)
    client.send("PING")
    assert [client.read(), client.read()] == [Push([b"invalidate", [b"read"]]), "PONG"]


@pytest.mark.parametrize("fill, wait", [
    (["RPUSH", "k", 1], ["BRPOP", "k", 0]), (["ZADD", "k", 1, 1], ["BZPOPMIN", "k", 0]),
    (["XADD", "k", "*", 1, 1], ["XREAD", "BLOCK", 0, "STREAMS", "k", 0])], ids=lambda row: row[0])
def test_a_key_that_arrives_expired_leaves_a_client_blocked(either, fill, wait):
    other, waiter = either.client(db=1), either.client()
    other(*fill)
    leave_expired(either, other, "k")
    waiter.send(*wait)
    wait_for_blocked(either, 1)
    either("SWAPDB", 0, 1)
    assert either("DBSIZE") == 0
    assert either.info("clients")["blocked_clients"] == 1


def test_a_key_that_expires_within_its_transaction_leaves_a_client_blocked(either):
    waiter = either.client()
    waiter.send("BRPOP", "k", 0)
    wait_for_blocked(either, 1)
    either.shared.pipeline([("MULTI",), ("RPUSH", "k", 1), ("PEXPIRE", "k", 20),
                            ("DEBUG", "SLEEP", 0.05), ("EXEC",)])
    assert either.info("clients")["blocked_clients"] == 1


@pytest.mark.parametrize("here", ["missing", "expired", "live"])
@pytest.mark.parametrize("there", ["missing", "expired", "live"])
def test_a_swap_breaks_a_watch_only_if_a_live_key_comes_or_goes(either, here, there):
    watcher = either.client()
    for client, state in (watcher, here), (either.client(db=1), there):
        if state != "missing":
            client("SET", "k", "v")
        if state == "expired":
            leave_expired(either, client, "k")
    watcher("WATCH", "k")
    either("SWAPDB", 0, 1)
    assert watcher.pipeline([("MULTI",), ("EXEC",)])[1] == (None if "live" in (here, there) else [])


def test_a_script_passes_as_many_arguments_as_lua_can_unpack(either):
    script = ("local t = {} for i = 1, tonumber(ARGV[1]) do t[i] = i end "
              "return redis.call('rpush', KEYS[1], unpack(t))")
    assert either("EVAL", script, 1, "list", 7995) == 7995
    script = "local t = {} for i = 1, 7997 do t[i] = i end return #redis.call('mget', unpack(t))"
    assert either("EVAL", script, 0) == 7997


def test_cached_scripts_are_counted(either):
    def cached():
        return either.info("memory")["number_of_cached_scripts"]
    counts = [cached()]
    for command in (["SCRIPT", "LOAD", "return 1"], ["EVAL", "return 1", 0], ["EVAL", "(", 0],
                    ["EVAL_RO", "return 2", 0], ["SCRIPT", "FLUSH", "ASYNC"]):
        either.shared.reply(*command)
        counts.append(cached())
    assert counts == [0, 1, 1, 1, 2, 0]


def test_the_options_of_a_reload(either):
    either("MSET", "saved", 1, "both", 1)
    either("SAVE")
    either("DEL", "saved")
    either("MSET", "both", 2, "later", 2)
    either("DEBUG", "RELOAD", "NOSAVE", "NOFLUSH", "MERGE")
    assert either("MGET", "saved", "both", "later") == [b"1", b"1", b"2"]
    either("DEBUG", "RELOAD", "NOFLUSH", "MERGE")
    either("SET", "unsaved", 3)
    either("DEBUG", "RELOAD", "NOSAVE")
    assert sorted(either("KEYS", "*")) == [b"both", b"later", b"saved"]


def test_an_entry_runs_one_waiting_consumer_of_each_group_and_not_all(cowbell):
    waiters = [(group, cowbell.client()) for _ in range(100) for group in ("g1", "g2")]
    for group in "g1", "g2":
        cowbell("XGROUP", "CREATE", "s", group, "$", "MKSTREAM")
    for number, (group, client) in enumerate(waiters):
        client.send("XREADGROUP", "GROUP", group, number, "BLOCK", 0, "STREAMS", "s", ">")
        wait_for_blocked(cowbell, number + 1)
    before = cowbell.info("stats")["total_commands_processed"]
    cowbell("XADD", "s", "1-1", "f", "v")
    assert cowbell.info("stats")["total_commands_processed"] - before < 10
    assert [client.read() for _, client in waiters[:2]] == 2 * [[[b"s", [[b"1-1", [b"f", b"v"]]]]]]
    wait_for_blocked(cowbell, 198)


@pytest.mark.parametrize("ending", ["off", "flush", "writes"])
def test_the_memory_of_tracked_keys_comes_back(cowbell, ending):
    def resident_mb():
        status = Path(f"/proc/{cowbell.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024

    batches = [[f"key:{batch}:{n}" for n in range(1000)] for batch in range(200)]
    tracker = cowbell.client()
    tracker("CLIENT", "TRACKING", "ON")
    before = resident_mb()
    for keys in batches:
        tracker("EXISTS", *keys)
    assert cowbell.info("stats")["tracking_total_keys"] == 200_000
    grown = resident_mb() - before
    if ending == "off":
        tracker("CLIENT", "TRACKING", "OFF")
    elif ending == "flush":
        cowbell("FLUSHALL")
    for keys in batches[1:] if ending == "writes" else ():
        cowbell.shared.pipeline([("MSET", *(word for key in keys for word in (key, 1))),
                                 ("DEL", *keys)])
    assert grown > 15
    wait_until(lambda: resident_mb() - before < grown / 3, "the memory to come back", timeout=20)


def test_subscriptions_count_against_the_limit_on_clients(start_cowbell):
    server = start_cowbell(maxmemory_clients="2mb")
    client = server.client()
    with pytest.raises(ConnectionError):
        for batch in range(200):
            client.pipeline(("SUBSCRIBE", f"{batch}:{n}") for n in range(100))
    assert server.info("stats")["evicted_clients"] == 1
    assert server("PUBSUB", "CHANNELS") == []


@pytest.mark.parametrize("setting", ["no", "clients", "yes"])
def test_a_damaged_payload_is_refused_whatever_the_setting(start_cowbell, setting):
    server = start_cowbell(sanitize_dump_payload=setting)
    assert "no effect" not in server.log()
    server("ACL", "SETUSER", "default", "skip-sanitize-payload")
    whole = b"\x0d\x00\x00\x00\x02\x00\x81f\x02\x81v\x02\xff"
    assert server("RESTORE", "sound", 0, payload(b"\x10\x0d" + whole)) == "OK"
    # Redis finds none of these without the directive: they lie past the header.
    for damaged in (b"\x10\x0d" + whole.replace(b"\x81v", b"\xbfv"),
                    b"\x10\x13\x13\x00\x00\x00\x04\x00" + 2 * whole[6:-1] + b"\xff",
                    b"\x0b\x0c\x02\x00\x00\x00\x02\x00\x00\x00\x09\x00\x01\x00"):
        assert server.shared.reply("RESTORE", "k", 0, payload(damaged)) == Error(
            "ERR Bad data format")
