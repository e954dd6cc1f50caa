"""CLIENT, COMMAND, SLOWLOG, LATENCY and MONITOR."""

import re
import shlex

import pytest

from harness import wait_until

# Each line gets the same reply from both servers.
DIALOGUE = """
CLIENT
CLIENT nothing
CLIENT GETNAME
CLIENT SETNAME "a b"
CLIENT SETNAME me
CLIENT GETNAME
CLIENT LIST TYPE nothing
CLIENT LIST TYPE slave
CLIENT LIST ID x
CLIENT LIST ID 99999
CLIENT LIST x
CLIENT KILL 127.0.0.1:1
CLIENT KILL ID 0
CLIENT KILL ID x
CLIENT KILL ID 99999 x
CLIENT KILL TYPE nothing
CLIENT KILL USER nobody
CLIENT KILL SKIPME maybe
CLIENT KILL TYPE pubsub
CLIENT NO-EVICT maybe
CLIENT REPLY maybe
CLIENT PAUSE x
CLIENT PAUSE -1
CLIENT PAUSE 0 reads
CLIENT PAUSE 0 all x
CLIENT PAUSE 0
CLIENT UNPAUSE
CLIENT UNBLOCK x
CLIENT UNBLOCK 99999 nothing
CLIENT UNBLOCK 99999 error x
CLIENT UNBLOCK 99999
CLIENT CACHING yes
CLIENT GETREDIR
CLIENT TRACKINGINFO
CLIENT TRACKING maybe
CLIENT TRACKING on PREFIX a
CLIENT TRACKING on REDIRECT 99999
CLIENT TRACKING on OPTIN OPTOUT
CLIENT TRACKING on BCAST OPTIN
CLIENT TRACKING on BCAST PREFIX a PREFIX ab
CLIENT TRACKING on BCAST PREFIX ab PREFIX c NOLOOP
CLIENT TRACKING on BCAST PREFIX a
CLIENT TRACKING on
CLIENT TRACKINGINFO
CLIENT TRACKING off
CLIENT TRACKING on OPTIN
CLIENT TRACKING on OPTOUT
CLIENT CACHING no
CLIENT CACHING yes
CLIENT TRACKINGINFO
CLIENT GETREDIR
COMMAND INFO get mset nothing spublish
COMMAND LIST x
COMMAND LIST FILTERBY MODULE x
COMMAND LIST FILTERBY ACLCAT nothing
COMMAND LIST FILTERBY PATTERN CONFIG|G*
COMMAND DOCS nothing
COMMAND GETKEYS nothing a
COMMAND GETKEYS PING a
COMMAND GETKEYS SPUBLISH a b
COMMAND GETKEYS GET a b
COMMAND GETKEYS MSET a 1 b 2
COMMAND GETKEYS EVAL x 0
COMMAND GETKEYS EVAL x 2 a b c
COMMAND GETKEYSANDFLAGS RENAME a b
COMMAND GETKEYSANDFLAGS SET a b
COMMAND GETKEYSANDFLAGS SET a b GET
SLOWLOG GET -2
SLOWLOG GET 1 2
SLOWLOG GET 0
LATENCY HISTORY nothing
LATENCY GRAPH nothing
LATENCY LATEST
LATENCY RESET
LATENCY HISTOGRAM nothing
CLUSTER INFO
CLUSTER HELP
CLUSTER nothing
READONLY
READWRITE
ASKING
MODULE LIST
MODULE LOAD x
LOLWUT VERSION x
MULTI
MONITOR
SSUBSCRIBE a
EXEC
RESET
CLIENT GETNAME
CLIENT GETREDIR
"""


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(cowbell, reference, protocol):
    commands = [shlex.split(line) for line in DIALOGUE.strip().splitlines()]
    ours, theirs = (server.client(protocol).pipeline(commands) for server in (cowbell, reference))
    differences = [row for row in zip(commands, ours, theirs) if repr(row[1]) != repr(row[2])]
    assert differences == []


def test_keys_need_the_same_permissions_as_in_redis(cowbell, reference):
    def key_flags(server):
        rows = [row for top in server.client(3)("COMMAND") for row in [top, *top[9]]]
        return {row[0]: [sorted({*spec[b"flags"]} - {"incomplete", "variable_flags"})
                         for spec in row[8]] for row in rows}

    ours = key_flags(cowbell)
    assert {name: (ours.get(name), flags) for name, flags in key_flags(reference).items()
            if {*map(tuple, ours.get(name, []))} != {*map(tuple, flags)}} == {}


def test_every_command_is_documented(cowbell):
    docs = cowbell.client(3)("COMMAND", "DOCS")
    assert len(docs) == cowbell("COMMAND", "COUNT")
    assert all(entry[b"summary"].endswith(b".") for entry in docs.values())
    assert docs[b"get"][b"group"] == b"string" and b"acl|cat" in docs[b"acl"][b"subcommands"]


def described(server, *selection):
    lines = server("CLIENT", "LIST", *selection).decode().splitlines()
    return [dict(field.split("=", 1) for field in line.split()) for line in lines]


def test_client_list(cowbell, reference):
    def describe(server):
        client = server.client(3, db=3)
        client.pipeline([["CLIENT", "SETNAME", "me"], ["CLIENT", "NO-EVICT", "on"],
                         ["CLIENT", "TRACKING", "on"], ["PSUBSCRIBE", "a"], ["MULTI"], ["PING"]])
        [fields] = described(server, "TYPE", "pubsub")
        assert fields["addr"] == "%s:%d" % client.socket.getsockname()
        return fields

    ours, theirs = describe(cowbell), describe(reference)
    assert list(ours)[:len(theirs)] == list(theirs)
    for name in "name flags db sub psub ssub multi cmd user redir resp".split():
        assert ours[name] == theirs[name], name


def test_client_kill(either):
    wait_until(lambda: either.info("clients")["connected_clients"] == 1)
    normal, subscriber = either.client(), either.client()
    normal("PING")
    subscriber("SUBSCRIBE", "a")
    assert either("CLIENT", "KILL", "TYPE", "pubsub") == 1 and subscriber.is_closed_by_server()
    assert either("CLIENT", "KILL", "%s:%d" % normal.socket.getsockname()) == "OK"
    assert normal.is_closed_by_server()
    assert either("CLIENT", "KILL", "USER", "default") == 0
    assert either("CLIENT", "KILL", "LADDR", f"127.0.0.1:{either.port}", "SKIPME", "no") == 1
    assert either.shared.is_closed_by_server()


def test_client_reply(either):
    client = either.client()
    for command in (["CLIENT", "REPLY", "SKIP"], ["INCR", "a"], ["INCR", "a"],
                    ["CLIENT", "REPLY", "OFF"], ["INCR", "a"], ["NOTHING"], ["BLPOP", "l", 0.001],
                    ["CLIENT", "REPLY", "ON"], ["INCR", "a"]):
        client.send(*command)
    assert [client.read() for _ in range(3)] == [2, "OK", 4]


def wait_for_blocked(server, count):
    wait_until(lambda: server.info("clients")["blocked_clients"] == count)


def test_pausing_writes(either):
    either("SET", "a", 1)
    either.shared.pipeline([["MULTI"], ["SET", "brief", 1, "PX", 1],
                            ["CLIENT", "PAUSE", 600_000, "WRITE"], ["EXEC"]])
    writers = [either.client() for _ in range(3)]
    for writer, command in zip(writers, (["INCR", "a"], ["PUBLISH", "a", 1], ["EVAL", "", 0])):
        writer.send(*command)
    wait_for_blocked(either, 3)
    assert either("GET", "a") == b"1"
    wait_until(lambda: either("GET", "brief") is None)
    assert either("DBSIZE") == 2, "nothing expires during a pause"
    either("CLIENT", "UNPAUSE")
    assert [writer.read() for writer in writers] == [2, 0, None]
    wait_until(lambda: either("DBSIZE") == 1)


def test_a_pause_of_everything_ends_by_itself(either):
    before = either("TIME")  # By itself, since a pause counts from when its request was read.
    _, after = either.shared.pipeline([["CLIENT", "PAUSE", 150], ["TIME"]])
    assert (int(after[0]) - int(before[0])) * 1e6 + int(after[1]) - int(before[1]) >= 148_000


@pytest.mark.parametrize("reason, reply", [
    ("TIMEOUT", None), ("ERROR", "UNBLOCKED client unblocked via CLIENT UNBLOCK")])
def test_client_unblock(either, reason, reply):
    client = either.client()
    blocked = client("CLIENT", "ID")
    client.send("BLPOP", "list", 0)
    wait_for_blocked(either, 1)
    assert [either("CLIENT", "UNBLOCK", blocked, reason) for _ in range(2)] == [1, 0]
    assert client.read() == reply


def test_slow_log(start_either):
    server = start_either(slowlog_log_slower_than=0, slowlog_max_len=3)
    server.shared.pipeline([["CLIENT", "SETNAME", "me"], ["SET", "a", "x" * 130],
                            ["DEL", *range(40)], ["DEBUG", "SLEEP", 0.02]])
    sleep, many, long = server("SLOWLOG", "GET", -1)
    assert sleep[0] == many[0] + 1 and sleep[2] >= 20_000
    assert sleep[4:] == [b"%s:%d" % (b"127.0.0.1", server.shared.socket.getsockname()[1]), b"me"]
    assert many[3][30:] == [b"29", b"... (10 more arguments)"]
    assert long[3][2] == b"x" * 128 + b"... (2 more bytes)"
    server("CONFIG", "SET", "slowlog-log-slower-than", -1)
    server("SLOWLOG", "RESET")
    server("DEBUG", "SLEEP", 0.002)
    assert server("SLOWLOG", "LEN") == 0


def test_passwords_are_shown_nowhere(start_cowbell):
    server = start_cowbell(slowlog_log_slower_than=0, loglevel="debug")
    monitor = server.client()
    monitor("MONITOR")
    server.shared.pipeline([
        ["AUTH", "hunter2"], ["HELLO", 2, "AUTH", "u", "hunter2"],
        ["ACL", "SETUSER", "u", ">hunter2"],
        ["CONFIG", "SET", "hz", 10, "masterauth", "hunter2", "tls-key-file-pass", "hunter2"],
        ["CONFIG", "SET", "requirpass", "hunter2"],
        ["MIGRATE", "127.0.0.1", server.port, "", 0, 1, "AUTH2", "u", "hunter2", "KEYS", "none"],
        ["ECHO", "end"]])
    shown = str([*iter(lambda: monitor.read().partition("] ")[2], '"ECHO" "end"')])
    assert shown.count("(redacted)") >= 3
    shown += str(server("SLOWLOG", "GET", -1)) + str(server("ACL", "LOG")) + server.log()
    assert "hunter2" not in shown


def test_monitor(either):
    monitor, client = either.client(), either.client(db=1)
    monitor("MONITOR")
    client.pipeline([["SET", "a", b'\n"\xff'], ["CONFIG", "GET", "hz"], ["MULTI"], ["GET", "a"],
                     ["EXEC"], ["EVAL", "redis.call('ping')", 0]])
    here = "[1 %s:%d] " % client.socket.getsockname()
    assert [re.sub(r"^\d+\.\d{6} ", "", monitor.read()) for _ in range(6)] == [
        here + r'"SET" "a" "\n\"\xff"', here + '"MULTI"', here + '"GET" "a"', here + '"EXEC"',
        here + '''"EVAL" "redis.call('ping')" "0"''', '[1 lua] "ping"']


def test_latency_and_command_statistics(start_either):
    server = start_either(latency_monitor_threshold=15)
    server("CONFIG", "RESETSTAT")
    server.shared.pipeline([["DEBUG", "SLEEP", 0.02], ["SET", "a", "x"], ["INCR", "a"], ["INCR"]])
    info = server.info("commandstats", "latencystats")
    counted = info["cmdstat_incr"]
    assert (counted["calls"], counted["rejected_calls"], counted["failed_calls"]) == (1, 1, 1)
    took = info["cmdstat_debug"]["usec"]
    assert took >= 20_000
    assert info["latency_percentiles_usec_debug"]["p99.9"] == pytest.approx(took, rel=0.02)
    [(bound, count)] = server.client(3)("LATENCY", "HISTOGRAM", "debug")[b"debug"][
        b"histogram_usec"].items()
    assert count == 1 and 0.98 * took <= bound <= 2.1 * took
    assert max(spike for _, spike in server("LATENCY", "HISTORY", "command")) >= took // 1000
    assert b"command" in [row[0] for row in server("LATENCY", "LATEST")]
    assert b"command" in server("LATENCY", "GRAPH", "command")
    assert b"command: " in server("LATENCY", "DOCTOR")
    assert server("LATENCY", "RESET", "command", "nothing") == 1
    server("CONFIG", "RESETSTAT")
    assert "cmdstat_debug" not in server.info("commandstats")
