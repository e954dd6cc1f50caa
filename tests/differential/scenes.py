"""Commands that a random stream cannot hold, each in a short scene that both servers play.

They end the connection or the server, turn the connection into a stream, or need a file or a
running script. A scene yields what it sees. SCENES has it under the commands that succeed in it.
"""

import re
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import Error, Server, contents, wait_until
from harness.replication import is_linked

Scene = Callable[[Server, Path], Iterator[Any]]
SCENES: dict[str, Scene] = {}
ENDLESS = "while true do end"
LIBRARY = f"#!lua name=l\nredis.register_function('f', function() {ENDLESS} end)"


def shows(commands: str) -> Callable[[Scene], Scene]:
    return lambda scene: SCENES.setdefault(commands, scene)


@shows("quit")
def quitting(server: Server, _: Path) -> Iterator[Any]:
    client = server.start().client()
    yield client("MULTI"), client("QUIT", "now"), client.is_closed_by_server()


@shows("shutdown")
def shutting_down(server: Server, _: Path) -> Iterator[Any]:
    for option in "NOSAVE", "SAVE":
        client = server.start().client()
        client("INCR", "n")
        client.send("SHUTDOWN", option)
        yield client.is_closed_by_server(), server.wait_for_exit()
    yield contents(server.start())


@shows("monitor")
def monitoring(server: Server, _: Path) -> Iterator[Any]:
    monitor = server.start().client()
    yield monitor("MONITOR")
    server.client().pipeline([
        ("SET", "k", b'\x00"\n\xff'), ("SELECT", 2), ("AUTH", "secret"), ("CONFIG", "GET", "hz"),
        ("EVAL", "return redis.call('get', 'k')", 0), ("MULTI",), ("INCR", "n"), ("EXEC",),
        ("NOSUCH",), ("ECHO", "end")])
    while not (line := monitor.read()).endswith('"end"'):
        yield re.sub(r"^\d+\.\d{6} |(?<=127.0.0.1):\d+", "", line)


@shows("sync psync")
def syncing(server: Server, _: Path) -> Iterator[Any]:
    server.start(repl_diskless_sync="no", repl_ping_replica_period=1000)
    for command in ["SYNC"], ["PSYNC", "?", "-1"]:
        replica = server.client()
        replica.send(*command)
        while not (line := replica.stream.readline()).startswith(b"$"):
            assert line, "the server hung up"
            if line != b"\n":
                yield re.sub(rb" [0-9a-f]{40} \d+", b" ID OFFSET", line)
        yield replica.stream.read(int(line[1:]))[:9]
        server("SET", "k", "v", "EXAT", 1 << 33)
        yield replica.read(), replica.read()


@shows("failover")
def failing_over(server: Server, _: Path) -> Iterator[Any]:
    server.start(repl_diskless_sync_delay=0)
    with Server(server.program, replicaof=["127.0.0.1", server.port]) as replica:
        # Redis counts a replica that is still loading, and that one cannot take over.
        wait_until(lambda: is_linked(replica))
        server("SET", "k", "v")
        wait_until(lambda: bool(server("WAIT", 1, 100)))
        yield server("FAILOVER")
        wait_until(lambda: "no-failover" in server.info("replication").values())
        yield server("ROLE")[0], replica("ROLE")[0], contents(replica)


@shows("save bgsave bgrewriteaof")
def saving(server: Server, _: Path) -> Iterator[Any]:
    def idle() -> bool:
        info = server.info("persistence")
        return not (info["rdb_bgsave_in_progress"] or info["aof_rewrite_in_progress"])

    server.start()
    for command in ("SAVE",), ("BGSAVE",), ("BGSAVE", "SCHEDULE"), ("BGREWRITEAOF",):
        server("INCR", "n")
        yield server(*command)
        wait_until(idle)
        yield contents(server.restart(kill=True))
    yield contents(server.restart(kill=True, appendonly="yes"))


@shows("acl|load acl|save")
def keeping_users(server: Server, folder: Path) -> Iterator[Any]:
    users = folder / "users.acl"
    users.write_text("")
    server.start(aclfile=users)
    yield server("ACL", "SETUSER", "ann", "on", ">secret", "~k*", "+get"), server("ACL", "SAVE")
    yield users.read_text()
    users.write_text("user bob on nopass %R~r* +@all\n")
    yield server("ACL", "LOAD"), server("ACL", "LIST")


@shows("config|rewrite")
def rewriting(server: Server, folder: Path) -> Iterator[Any]:
    config = folder / "redis.conf"
    config.write_text("# A note\nmaxmemory 1gb\n")
    with Server(server.program, config=config) as configured:
        yield configured("CONFIG", "SET", "maxmemory", "2gb"), configured("CONFIG", "REWRITE")
    yield config.read_text().splitlines()[:2]


@shows("script|kill function|kill")
def killing(server: Server, _: Path) -> Iterator[Any]:
    server.start(busy_reply_threshold=10)
    server("FUNCTION", "LOAD", LIBRARY)
    caller = server.client()
    for kind, command in ("SCRIPT", ("EVAL", ENDLESS, 0)), ("FUNCTION", ("FCALL", "f", 0)):
        caller.send(*command)
        wait_until(lambda: isinstance(server.shared.reply("PING"), Error))
        yield server.shared.reply("PING"), server(kind, "KILL"), caller.read()


@shows("function|restore")
def restoring_functions(server: Server, _: Path) -> Iterator[Any]:
    server.start()("FUNCTION", "LOAD", LIBRARY)
    payload = server("FUNCTION", "DUMP")
    for policy in "APPEND", "REPLACE", "FLUSH", "JUNK":
        yield server.shared.reply("FUNCTION", "RESTORE", payload, policy)
    yield server("FUNCTION", "LIST", "WITHCODE")


@shows("object|freq")
def counting_uses(server: Server, _: Path) -> Iterator[Any]:
    server.start(maxmemory_policy="allkeys-lfu", lfu_log_factor=0, lfu_decay_time=0)
    for command in ("SET", "k", "v"), ("GET", "k"), ("TYPE", "k"), ("APPEND", "k", "v"):
        yield server(*command), server("OBJECT", "FREQ", "k")


@shows("latency|graph")
def graphing(server: Server, _: Path) -> Iterator[Any]:
    server.start(latency_monitor_threshold=1)("DEBUG", "SLEEP", "0.01")
    server("CONFIG", "SET", "latency-monitor-threshold", 0)  # Or a slow reset is a new spike.
    # The drawing is our own.
    assert re.match(rb"command - .*all time high \d+ ms", server("LATENCY", "GRAPH", "command"))
    yield server("LATENCY", "RESET", "command"), server.shared.reply("LATENCY", "GRAPH", "command")


@shows("pfselftest script|debug")
def self_testing(server: Server, _: Path) -> Iterator[Any]:
    yield server.start()("PFSELFTEST"), server("SCRIPT", "DEBUG", "NO")
