"""Configuration files as people have them, and CONFIG."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, Client, ServerExited, binary, free_port, wait_until
from harness.peers import PEERS, REDIS_7, REDIS_8, VALKEY, flavour_of, peer
from harness.persistence import NEWER_PEERS

# Each line gets the same reply from both servers.
DIALOGUE = """
CONFIG SET nothing 1
CONFIG SET hz 1 hz
CONFIG SET hz 20 HZ 30
CONFIG SET hz 9999
CONFIG GET HZ
CONFIG SET hz x
CONFIG SET hz -1
CONFIG SET daemonize yes
CONFIG SET slaveof "a 1"
CONFIG SET dir /
CONFIG SET appendfsync sometimes
CONFIG SET dynamic-hz maybe
CONFIG SET maxmemory 1x
CONFIG SET maxmemory -1
CONFIG SET maxmemory 2Gb timeout -1
CONFIG GET maxmemory
CONFIG SET maxmemory 2G
CONFIG GET maxmemory
CONFIG SET proto-max-bulk-len 1
CONFIG SET maxmemory-clients 101%
CONFIG SET maxmemory-clients x
CONFIG SET maxmemory-clients 10%
CONFIG GET maxmemory-clients
CONFIG SET save 1
CONFIG SET save "0 1"
CONFIG SET save "1000 2 3000 4"
CONFIG GET save
CONFIG SET save ""
CONFIG GET save
CONFIG SET client-output-buffer-limit "normal 1"
CONFIG SET client-output-buffer-limit "master 1 1 1"
CONFIG SET client-output-buffer-limit "pubsub x 1 1"
CONFIG SET client-output-buffer-limit "replica 1mb 1k 1 pubsub 0 0 0"
CONFIG GET client-output-buffer-limit
CONFIG SET notify-keyspace-events Kg$lshzxetd
CONFIG GET notify-keyspace-events
CONFIG SET notify-keyspace-events mEnxg
CONFIG GET notify-keyspace-events
CONFIG SET latency-tracking-info-percentiles "1 101"
CONFIG SET latency-tracking-info-percentiles "0 99.99"
CONFIG GET latency-tracking-info-percentiles
CONFIG SET shutdown-on-sigint "save nosave"
CONFIG SET shutdown-on-sigint "force nosave"
CONFIG GET shutdown-on-sigint
CONFIG SET hash-max-ziplist-entries 7
CONFIG GET hash-max-listpack-entries
CONFIG SET activedefrag no
CONFIG GET nothing
CONFIG REWRITE
"""

# docs/configuration.md gives the reasons.
OTHER_DEFAULTS = {
    "lazyfree-lazy-eviction", "lazyfree-lazy-expire", "lazyfree-lazy-server-del",
    "lazyfree-lazy-user-del", "lazyfree-lazy-user-flush", "replica-lazy-flush", "slave-lazy-flush",
    "maxmemory-clients", "sanitize-dump-payload"}


def values(server):
    found = server.client(3)("CONFIG", "GET", "*")
    return {name.decode(): value for name, value in found.items() if name not in (b"port", b"dir")}


def differing(ours, theirs):
    return {name for name, value in theirs.items() if ours.get(name) != value}


def test_replies_are_those_of_redis(cowbell, reference):
    commands = [shlex.split(line) for line in DIALOGUE.strip().splitlines()]
    ours, theirs = (server.shared.pipeline(commands) for server in (cowbell, reference))
    assert [row for row in zip(commands, ours, theirs) if row[1] != row[2]] == []


def test_every_directive_of_redis_is_known_and_has_its_default(start_cowbell, start_redis):
    ours, theirs = values(start_cowbell(save=None)), values(start_redis(save=None))
    assert differing(ours, theirs) == OTHER_DEFAULTS


def test_each_directive_that_no_peer_has_is_explained(cowbell, start_server):
    page = (ROOT / "docs/configuration.md").read_text()
    own = set(values(cowbell)).difference(
        *(values(start_server(peer(flavour))) for flavour in (REDIS_7, REDIS_8, VALKEY)))
    assert len(own) > 5
    assert {name for name in own if f"`{name}`" not in page} == set()


def test_an_unknown_class_of_events_is_refused(either):
    reply = either.shared.reply("CONFIG", "SET", "notify-keyspace-events", "Q")
    assert "Invalid event class" in reply


def test_setting_a_directive_that_has_no_effect_is_logged(cowbell):
    cowbell("CONFIG", "SET", "activerehashing", "yes", "list-compress-depth", 1, "hz", 20)
    wait_until(lambda: "CONFIG SET list-compress-depth has no effect" in cowbell.log())
    assert cowbell.log().count("has no effect") == 1


@pytest.mark.parametrize("program", PEERS, ids=flavour_of)
def test_save_lines_around_an_include_are_read_as_by_the_peer(start_server, tmp_path, program):
    (tmp_path / "rules").write_text("save 3000 3\nsave 4000 4\n")
    (tmp_path / "other").write_text("hz 20\n")
    path = tmp_path / "redis.conf"
    for text in ("save 1000 1\ninclude {}/rules\n", "include {}/rules\nsave 1000 1\nsave 2000 2\n",
                 "save 1000 1\ninclude {}/other\nsave 2000 2\n",
                 "save 1000 1\ninclude {}/none*\nsave 2000 2\n",
                 "include {0}/other\nsave 1000 1\ninclude {0}/rules\n"):
        path.write_text(text.format(tmp_path))
        ours, theirs = (values(start_server(each, config=path, save=None))["save"]
                        for each in (binary(), program))
        assert ours == theirs, text


def test_save_rules_outlast_a_rewrite_of_a_file_with_an_include(start_cowbell, tmp_path):
    path = tmp_path / "redis.conf"
    path.write_text(f"save 900 9\ninclude {tmp_path}/none*\nsave 800 8\n")
    server = start_cowbell(config=path, save=None)
    server("CONFIG", "SET", "save", "1000 1 2000 2 3000 3")
    server("CONFIG", "REWRITE")
    assert values(server.restart())["save"] == b"1000 1 2000 2 3000 3"


def stock_files():
    """Debian's, and any that lie in etc/ beside the bin/ of a peer."""
    beside = [program.parent.parent / "etc/redis.conf" for program in NEWER_PEERS]
    return [Path("/etc/redis/redis.conf"), *filter(Path.exists, beside)]


@pytest.mark.parametrize("path", stock_files(), ids=str)
def test_stock_files_load(start_cowbell, start_redis, path):
    if not os.access(path, os.R_OK):
        pytest.skip(f"reading {path} needs root")
    here = {"daemonize": "no", "logfile": "", "pidfile": "", "supervised": "no"}
    server = start_cowbell(config=path, **here)
    assert server.log().count("no effect here") == 1 and "jemalloc-bg-thread" in server.log()
    if path == stock_files()[0]:
        theirs = values(start_redis(config=path, **here))
        assert differing(values(server), theirs) == {"maxmemory-clients", "sanitize-dump-payload"}


def test_a_file_means_what_it_means_to_redis(start_cowbell, start_redis, tmp_path):
    (tmp_path / "b.part").write_text("timeout 2\nsave 3000 4\n")
    (tmp_path / "a.part").write_text("timeout 1\nhz 50\n")
    path = tmp_path / "redis.conf"
    path.write_bytes(
        b"# comment\r\n\r\n  MaxMemory\t10MB \r\nsave 1000 2\r\nslave-read-only NO\r\n"
        b"masterauth \"a b\\x00\\\"\"\r\ndbfilename 'it\\'s.rdb'\r\nlist-max-ziplist-size 5\r\n"
        b"client-output-buffer-limit slave 1g 1m 1\r\noom-score-adj-values 1 2 3\r\n"
        b"unixsocketperm 770\r\ninclude " + bytes(tmp_path) + b"/*.part\r\nhz 60\r\n")
    ours, theirs = (values(start(config=path, save=[5000, 6], maxmemory_samples=9))
                    for start in (start_cowbell, start_redis))
    assert differing(ours, theirs) == OTHER_DEFAULTS
    assert ours["save"] == b"5000 6" and ours["maxmemory"] == b"10485760"


@pytest.mark.parametrize("line, message", [
    ("maxmemroy 1gb", "maxmemroy: unknown directive"),
    ("cluster-enabled yes", 'cluster-enabled: only "no" is supported'),
    ("loadmodule /x.so", "loadmodule: modules are not supported"),
    ("maxmemory 1 gb", "maxmemory: wrong number of arguments"),
    ("maxmemory 1.5gb", "maxmemory: argument must be a memory value"),
    ("maxmemory 99999999999gb", "maxmemory: argument must be a memory value"),
    ("port 1 # one", "port: a comment must be on a line of its own"),
    ('requirepass "hunter2', "unbalanced quotes"),
    ("requirepass=hunter2", 'unknown directive: "=" follows "requirepass"'),
    ("requirepass hunter2 hunter2", "requirepass: wrong number of arguments"),
    ("user u on hunter2", "user u: rule 2: Syntax error"),
    ("rename-command nothing x", "rename-command: no such command"),
    ("include missing.conf", "include: cannot read missing.conf"),
    ("include {path}", "does a file include itself?"),
])
def test_a_bad_line_stops_start_up_and_is_named(start_cowbell, tmp_path, line, message):
    path = tmp_path / "redis.conf"
    path.write_text("# first\n" + line.format(path=path) + "\n")
    with pytest.raises(ServerExited) as exited:
        start_cowbell(config=path)
    assert f"{path}:2: " in str(exited.value) and message in str(exited.value)
    assert "hunter2" not in str(exited.value)


def test_rename_command(start_either, tmp_path):
    (tmp_path / "redis.conf").write_text('rename-command FLUSHALL ""\nrename-command config c\n')
    server = start_either(config=tmp_path / "redis.conf")
    assert server.shared.reply("FLUSHALL").startswith("ERR unknown command")
    assert server.shared.reply("CONFIG", "GET", "hz").startswith("ERR unknown command")
    assert server("C", "GET", "hz") == [b"hz", b"10"]


def test_rewrite_keeps_the_file_and_redis_reads_the_result(start_cowbell, start_redis, tmp_path):
    (tmp_path / "part.conf").write_text("timeout 500\nsave 7000 7\n")
    real, path = tmp_path / "real.conf", tmp_path / "redis.conf"
    real.write_text(f"# About memory\nmaxmemory 1gb\ntimeout 400\nMAXMEMORY 2gb\n"
                    f"slave-priority 5\ninclude {tmp_path}/part.conf\n")
    real.chmod(0o640)
    path.symlink_to(real)
    server = start_cowbell(config=path, save=None)
    server("CONFIG", "SET", "maxmemory", "3gb", "timeout", 0, "save", "8000 8",
           "masterauth", 'a "\n')
    server("ACL", "SETUSER", "app", "on", ">secret", "~it's", "(+get", "~b)")
    server("CONFIG", "REWRITE")
    text = real.read_text()
    assert text.startswith("# About memory\nmaxmemory 3gb\nreplica-priority 5\ninclude ")
    assert path.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    before, users = values(server), server("ACL", "LIST")
    server.restart()
    assert values(server) == before and server("ACL", "LIST") == users
    server("CONFIG", "REWRITE")
    assert real.read_text() == text
    assert differing(before, values(start_redis(config=path, save=None))) == OTHER_DEFAULTS


def test_a_change_that_cannot_be_applied_is_undone(start_cowbell, cowbell):
    taken = start_cowbell().port
    error = cowbell.shared.reply("CONFIG", "SET", "hz", 20, "port", taken)
    assert error.startswith("ERR CONFIG SET failed (possibly related to argument 'port')")
    assert cowbell.client()("CONFIG", "GET", "hz") == [b"hz", b"10"]


def test_daemon_with_a_pid_file_and_a_log_file(tmp_path):
    port = free_port()
    text = f"port {port}\nbind 127.0.0.1\ndir {tmp_path}\npidfile pid\nlogfile log\nsave ''\n"
    subprocess.run([binary(), "-", "--daemonize", "yes"], input=text.encode(), check=True)
    pid = int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    try:
        wait_until(lambda: "Ready to accept" in (tmp_path / "log").read_text())
        with Client.connect(port) as client:
            assert client.info()["process_id"] == pid
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not (tmp_path / "pid").exists())


def test_a_rewrite_starts_again_with_users_from_an_included_file(start_cowbell, tmp_path):
    (tmp_path / "users.conf").write_text("user app on >old ~* +@all\n")
    config = tmp_path / "main.conf"
    config.write_text(f"include {tmp_path}/users.conf\n")
    server = start_cowbell(config=config)
    server("ACL", "SETUSER", "app", "resetpass", ">new")
    server("CONFIG", "REWRITE")
    client = server.restart().client()
    assert "WRONGPASS" in client.reply("AUTH", "app", "old")
    client("AUTH", "app", "new")
