"""What Redis 8 and Valkey 9 have added, where comparing replies on one connection shows too little.
Most tests also run against the server that has the feature."""

import subprocess

import pytest

from harness import Error, Push, ReplyError, binary, contents, wait_until
from harness.peers import REDIS_8, VALKEY, peer
from harness.persistence import LIBRARY, rewrite_aof
from harness.replication import PROMPT, catch_up, follow


def starter(flavour):
    @pytest.fixture(params=["cowbell", flavour])
    def start(request, start_server):
        program = binary() if request.param == "cowbell" else peer(flavour)
        return lambda **directives: start_server(program, **directives)
    return start


as_redis, as_valkey = starter(REDIS_8), starter(VALKEY)


def fields(flat):
    return dict(zip(flat[::2], flat[1::2]))


def test_no_touch_leaves_a_keys_frequency_alone(as_redis):
    server = as_redis(maxmemory_policy="allkeys-lfu", lfu_log_factor=0, lfu_decay_time=0)
    server("RPUSH", "k", 1)
    server("CLIENT", "NO-TOUCH", "ON")
    server.shared.pipeline([("LLEN", "k"), ("RPUSH", "k", 2),
                            ("EVAL", "return redis.call('llen', KEYS[1])", 1, "k")])
    assert server("OBJECT", "FREQ", "k") == 5
    server("TOUCH", "k")
    assert server("OBJECT", "FREQ", "k") == 6


def test_clients_are_listed_and_killed_by_what_they_declare(as_valkey):
    server = as_valkey()
    old, new = server.client(), server.client(db=2)
    for client, version in (old, "1.0"), (new, "2.0"):
        client("CLIENT", "SETINFO", "LIB-NAME", "lib")
        client("CLIENT", "SETINFO", "LIB-VER", version)
    new("CLIENT", "NO-TOUCH", "ON")
    for wanted in ["LIB-NAME", "lib", "NOT-LIB-VER", "1.0"], ["DB", 2], ["FLAGS", "T"]:
        [line] = server("CLIENT", "LIST", "IP", "127.0.0.1", *wanted).splitlines()
        assert b" lib-name=lib lib-ver=2.0" in line
    assert server("CLIENT", "KILL", "MAXAGE", 1000) == 0
    wait_until(lambda: server("CLIENT", "KILL", "LIB-VER", "1.0", "MAXAGE", 1))
    assert old.is_closed_by_server() and new("PING") == "PONG"


def test_a_replica_redirects_a_client_that_can_follow(as_valkey):
    primary = as_valkey(**PROMPT)
    client = follow(as_valkey(), primary).client()
    assert client.reply("SET", "k", "v").startswith("READONLY")
    client("CLIENT", "CAPA", "redirect")
    there = f"REDIRECT 127.0.0.1:{primary.port}"
    assert client.pipeline([("SET", "k", "v"), ("GET", "k"), ("READONLY",), ("GET", "k"),
                            ("SET", "k", "v")]) == [there, there, "OK", None, there]


def test_in_import_mode_nothing_expires_or_is_evicted(as_valkey):
    server = as_valkey(import_mode="yes", maxmemory_policy="allkeys-lru")
    source = server.client()
    source("CLIENT", "IMPORT-SOURCE", "ON")
    source("SET", "k", 1, "PX", 1)
    wait_until(lambda: server("GET", "k") is None)
    assert (source("INCR", "k"), server("DBSIZE")) == (2, 1)
    server("CONFIG", "SET", "maxmemory", 1)
    assert (source.reply("SET", "more", 1)[:3], server("DBSIZE")) == ("OOM", 1)
    server("CONFIG", "SET", "maxmemory", 0, "import-mode", "no")
    wait_until(lambda: server("DBSIZE") == 0)


def test_large_requests_and_replies_are_logged(as_valkey):
    server = as_valkey(commandlog_request_larger_than=500, commandlog_reply_larger_than=500)
    server.shared.pipeline([("SET", "k", "x" * 1000), ("GET", "k"), ("SET", "small", 1)])
    [request], [reply] = (server("COMMANDLOG", "GET", 10, kind)
                          for kind in ("LARGE-REQUEST", "LARGE-REPLY"))
    assert request[2:4] == [1029, [b"SET", b"k", b"x" * 128 + b"... (872 more bytes)"]]
    assert reply[2:4] == [1009, [b"GET", b"k"]]


def test_hot_keys_stand_out_among_many(as_redis):
    server = as_redis()
    server("MSET", "hot", "x" * 100, "large", "x" * 100_000)
    # A cold key is charged with the wait whenever the server loses its CPU, so leave room for some.
    server("HOTKEYS", "START", "METRICS", 2, "CPU", "NET", "COUNT", 32)
    server("GET", "large")  # First, since Redis's sketch may overlook a latecomer.
    server.shared.pipeline(("GET", "hot" if n % 5 == 0 else f"cold:{n}") for n in range(20_000))
    server("HOTKEYS", "STOP")
    report = fields(server("HOTKEYS", "GET")[0])
    assert fields(report[b"by-net-bytes"][:4]) == pytest.approx(
        {b"hot": 4000 * 130, b"large": 100_035}, rel=0.01)
    assert b"hot" in report[b"by-cpu-time-us"] and report[b"tracking-active"] == 0
    server("HOTKEYS", "START", "METRICS", 1, "CPU", "DURATION", 1)
    wait_until(lambda: fields(server("HOTKEYS", "GET")[0])[b"tracking-active"] == 0)


@pytest.mark.parametrize("other", [binary, lambda: peer(REDIS_8), lambda: peer(VALKEY)],
                         ids=["cowbell", REDIS_8, VALKEY])
@pytest.mark.parametrize("leads", [True, False], ids=["primary", "replica"])
def test_waitaof_counts_the_aofs_that_have_a_write(start_server, other, leads):
    programs = [binary(), other()] if leads else [other(), binary()]
    primary = start_server(programs[0], appendonly="yes", **PROMPT)
    durable, plain = (follow(start_server(programs[1], appendonly=on), primary)
                      for on in ("yes", "no"))
    primary("SET", "k", "v")
    assert primary("WAITAOF", 1, 1, 0) == [1, 1]
    assert primary("WAIT", 2, 0) == 2
    assert primary("WAITAOF", 1, 2, 20) == [1, 1]
    durable("CONFIG", "SET", "appendfsync", "no")
    primary("SET", "k", "later")
    for replica in durable, plain:
        catch_up(replica, primary)
    assert primary("WAITAOF", 0, 1, 20)[1] == 0


def test_waitaof_has_the_aof_synced_whatever_the_policy(start_cowbell):
    server = start_cowbell(appendonly="yes", appendfsync="no")
    server("SET", "k", "v")
    assert server("WAITAOF", 0, 0, 0) == [0, 0]
    assert server("WAITAOF", 1, 0, 0) == [1, 0]


def test_a_save_can_be_cancelled(as_valkey):
    server = as_valkey(rdb_key_save_delay=100_000_000)
    server("SET", "k", "v")
    server("BGSAVE")
    assert server("BGSAVE", "CANCEL") == "Background saving cancelled"
    wait_until(lambda: not server.info("persistence")["rdb_bgsave_in_progress"])
    assert server.info("persistence")["rdb_last_bgsave_status"] == "ok"
    server("BGREWRITEAOF")
    assert server("BGSAVE", "SCHEDULE") == "Background saving scheduled"
    assert server("BGSAVE", "CANCEL") == "Scheduled background saving cancelled"
    assert not (server.dir / "dump.rdb").exists()


def test_the_cli_fetches_the_functions_without_the_keys(start_either, start_redis, tmp_path):
    server = start_either(**PROMPT)
    server("SET", "k", "v")
    server("FUNCTION", "LOAD", LIBRARY)
    subprocess.run(["redis-cli", "-p", str(server.port), "--functions-rdb", tmp_path / "dump.rdb"],
                   check=True, timeout=60)
    loaded = start_redis(dir=tmp_path)
    assert (loaded("FCALL", "answer", 0), loaded("DBSIZE")) == (42, 0)


def test_a_blocked_reader_claims_an_entry_once_it_is_idle_or_released(as_redis):
    server = as_redis()
    server("XADD", "s", "1-1", "f", "v")
    server("XGROUP", "CREATE", "s", "g", 0)
    server("XREADGROUP", "GROUP", "g", "first", "STREAMS", "s", ">")
    [[_, [[id_, _, idle_ms, deliveries]]]] = server(
        "XREADGROUP", "GROUP", "g", "second", "BLOCK", 0, "CLAIM", 100, "STREAMS", "s", ">")
    assert (id_, deliveries) == (b"1-1", 1) and idle_ms >= 100
    if server.program == binary():  # Redis leaves the reader waiting.
        waiter = server.client()
        waiter.send("XREADGROUP", "GROUP", "g", "c", "BLOCK", 0, "CLAIM", 1 << 40,
                    "STREAMS", "s", ">")
        wait_until(lambda: server.info("clients")["blocked_clients"])
        server("XNACK", "s", "g", "SILENT", "IDS", 1, "1-1")
        assert waiter.read()[0][1][0][::3] == [b"1-1", 1]


def fill_with_newer_streams(server):
    """Returns the IDs that repeating the idempotent writes must give."""
    server.shared.pipeline(("XADD", "jobs", n, "f", "v") for n in range(1, 6))
    server("XGROUP", "CREATE", "jobs", "g", 0)
    server("XREADGROUP", "GROUP", "g", "c", "STREAMS", "jobs", ">")
    server("XNACK", "jobs", "g", "FAIL", "IDS", 3, 4, 2, 3)
    server("XADD", "once", "1-1", "f", "v")
    server("XCFGSET", "once", "IDMP-DURATION", 5000)
    return repeat_idempotent_writes(server)


def repeat_idempotent_writes(server):
    return [server("XADD", "once", "IDMP", "p", "m", "*", "f", "v"),
            server("XADD", "once", "IDMPAUTO", "p", "*", "a", 1, "bb", 22)]


@pytest.mark.parametrize("form", ["rdb", "commands"])
@pytest.mark.parametrize("direction", ["in", "out", "restart"])
def test_released_entries_and_idempotent_ids_are_stored(start_server, direction, form):
    source, target = (peer(REDIS_8) if direction == way else binary() for way in ("in", "out"))
    options = {"appendonly": "yes", "aof_use_rdb_preamble": "yes" if form == "rdb" else "no"}
    server = start_server(source, **options)
    ids = fill_with_newer_streams(server)
    rewrite_aof(server)
    expected = contents(server)
    server.stop()
    loaded = start_server(target, dir=server.dir, **options)
    assert contents(loaded) == expected
    assert repeat_idempotent_writes(loaded) == ids
    assert fields(loaded("XINFO", "STREAM", "once"))[b"idmp-duration"] == 5000
    [[_, claimed]] = loaded("XREADGROUP", "GROUP", "g", "d", "COUNT", 2, "CLAIM", 1 << 30,
                            "STREAMS", "jobs", ">")
    assert [entry[0] for entry in claimed] == [b"4-0", b"2-0"]


def test_a_full_sync_keeps_released_entries_and_idempotent_ids(start_cowbell):
    primary = start_cowbell(**PROMPT)
    ids = fill_with_newer_streams(primary)
    replica = follow(start_cowbell(), primary)
    assert contents(replica) == contents(primary)
    replica("REPLICAOF", "NO", "ONE")
    assert repeat_idempotent_writes(replica) == ids


def test_idempotent_ids_are_forgotten_by_age_and_by_number(as_redis):
    server = as_redis(stream_idmp_duration=1, stream_idmp_maxsize=2)

    def add(message):
        return server("XADD", "s", "IDMP", "p", message, "*", "f", "v")
    server("XADD", "s", "*", "f", "v")
    server("XCFGSET", "s", "IDMP-DURATION", 1000)
    first, second, _ = map(add, "abc")
    assert add("b") == second and add("a") != first
    server("XCFGSET", "s", "IDMP-DURATION", 1)
    latest = add("d")
    wait_until(lambda: fields(server("XINFO", "STREAM", "s"))[b"iids-tracked"] == 0)
    assert add("d") != latest


def test_a_user_is_kept_to_its_databases(as_valkey):
    server = as_valkey()
    server("ACL", "SETUSER", "ann", "on", ">x", "~*", "+@all", "db=1,2")
    client = server.client()
    client("AUTH", "ann", "x")
    denied = Error("NOPERM No permissions to access database")
    assert client.pipeline([("GET", "k"), ("DBSIZE",), ("SELECT", 3), ("SELECT", 1)]) == [
        denied, denied, denied, "OK"]
    assert client.pipeline([("SET", "k", 1), ("MOVE", "k", 0), ("COPY", "k", "j", "DB", 0),
                            ("SWAPDB", 1, 0), ("FLUSHALL",), ("MOVE", "k", 2)]) == [
        "OK", denied, denied, denied, denied, 1]
    with pytest.raises(ReplyError, match="access database"):
        client("EVAL", "redis.call('select', 0) return redis.call('get', 'k')", 0)
    assert fields(server("ACL", "GETUSER", "ann"))[b"databases"] == b"db=1,2"


def test_a_condition_on_a_value_needs_the_right_to_read_it(cowbell):
    cowbell("ACL", "SETUSER", "writer", "%W~*", "+@all")
    assert cowbell("ACL", "DRYRUN", "writer", "SET", "k", "v") == "OK"
    assert cowbell("ACL", "DRYRUN", "writer", "SET", "k", "v", "IFEQ", "guess") != "OK"


def test_scripts_and_libraries_may_say_server_for_redis(as_valkey):
    server = as_valkey()
    server("FUNCTION", "LOAD", "#!lua name=l\nserver.register_function('f', function() "
           "return {server.call('ping'), type(os.clock()), server.VALKEY_VERSION_NUM} end)")
    assert server("FCALL", "f", 0) == ["PONG", b"number", 0x090100]


def test_overwriting_is_announced(as_redis):
    server = as_redis(notify_keyspace_events="Koc")
    listener = server.client(3)
    server("RPUSH", "k", 1)
    listener("SUBSCRIBE", "__keyspace@0__:k")
    server("SET", "k", "v")
    assert [listener.read() for _ in range(2)] == [
        Push([b"message", b"__keyspace@0__:k", event])
        for event in (b"overwritten", b"type_changed")]


def test_debug_changes_the_replication_id_and_writes_to_replicas_alone(as_redis):
    server = as_redis(**PROMPT)
    before = server.info("replication")["master_replid"]
    server("DEBUG", "CHANGE-REPL-ID")
    info = server.info("replication")
    assert before not in (info["master_replid"], info["master_replid2"])
    replica = follow(as_redis(), server)
    server("DEBUG", "REPLICATE", "SET", "only-there", 1)
    wait_until(lambda: replica("GET", "only-there"))
    assert server("DBSIZE") == 0
