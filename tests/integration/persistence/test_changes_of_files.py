"""What a restart finds after the AOF was turned on or off, a restore, a full disk or a stop."""

import os
import re
import resource
import signal
import subprocess

import pytest

from harness import ReplyError, contents, encode, wait_until
from harness.persistence import (aof_files, files_in, kept_snapshots, limit_file_size,
                                 wait_for_children)
from harness.replication import PROMPT, assert_in_step, follow

ENDLESS = "while true do end"


@pytest.mark.parametrize("restarts_with", ["yes", "no"])
def test_turning_the_aof_on_answers_once_writes_are_safe(start_cowbell, restarts_with):
    server = start_cowbell(appendfsync="always", rdb_key_save_delay=100_000)
    server("DEBUG", "POPULATE", 10)
    server("CONFIG", "SET", "appendonly", "yes")
    server("SET", "acknowledged", 1)
    assert server.restart(kill=True, appendonly=restarts_with)("DBSIZE") == 11


@pytest.mark.parametrize("in_transaction", [False, True])
def test_others_are_served_while_the_first_aof_is_written(start_cowbell, in_transaction):
    server = start_cowbell(appendfsync="always", rdb_key_save_delay=700_000)
    server("DEBUG", "POPULATE", 3)
    caller = server.client()
    if in_transaction:
        caller.pipeline([["MULTI"], ["CONFIG", "SET", "appendonly", "yes"]])
    caller.send(*(["EXEC"] if in_transaction else ["CONFIG", "SET", "appendonly", "yes"]))
    child, = wait_until(server.children)
    os.kill(child, signal.SIGSTOP)
    assert server("GET", "key:1") == b"value:1"
    writer = server.client()
    writer.send("SET", "meanwhile", 1)
    if not in_transaction:
        assert writer.read() == "OK"
    wait_until(lambda: server("EXISTS", "meanwhile"))
    os.kill(child, signal.SIGCONT)
    assert caller.read() == (["OK"] if in_transaction else "OK")
    assert server.restart(kill=True, appendonly="yes")("DBSIZE") == 4


def test_an_aof_that_cannot_be_written_is_an_error(cowbell):
    cowbell("SET", "key", os.urandom(200_000))
    limit_file_size(cowbell, 100_000)
    with pytest.raises(ReplyError, match="File too large"):
        cowbell("CONFIG", "SET", "appendonly", "yes")
    assert cowbell("CONFIG", "GET", "appendonly") == [b"appendonly", b"no"]
    assert cowbell.info()["aof_enabled"] == 0


def test_an_aof_that_was_turned_off_does_not_win_over_a_later_snapshot(start_cowbell):
    server = start_cowbell(appendonly="yes")
    server("SET", "key", "logged")
    server("CONFIG", "SET", "appendonly", "no")
    server("SET", "key", "saved")
    server("SAVE")
    server.restart(kill=True, appendonly="no")
    server("APPEND", "key", " again")
    server("SAVE")
    assert server.restart(kill=True, appendonly="yes")("GET", "key") == b"saved again"


def test_an_aof_that_the_configuration_turned_off_does_not_win_either(start_cowbell):
    server = start_cowbell(appendonly="yes", save="3600 1")
    server("SET", "key", "old")
    server.restart(appendonly="no")("SET", "key", "new")
    assert server.restart(appendonly="yes")("GET", "key") == b"new"


def test_a_copy_of_the_folder_does_not_go_back_to_an_aof_that_is_long_off(start_cowbell):
    server = start_cowbell(save="3600 1")
    server("SET", "key", "old")
    server("CONFIG", "SET", "appendonly", "yes")
    server.restart(kill=True)("SET", "key", "new")
    server.stop()
    os.utime(server.dir / "dump.rdb", (1, 1))
    assert server.start()("GET", "key") == b"new"


def test_the_snapshot_that_was_just_kept_is_never_the_one_to_go(start_cowbell):
    server = start_cowbell(kept_snapshots_max=1)
    server("SAVE")
    for size in (1000, 10):
        server("SET", "key", os.urandom(size))
        server("SNAPSHOT", "RESTORE", "dump.rdb")
    server("SNAPSHOT", "RESTORE", kept_snapshots(server)[-1]["name"])
    assert server("STRLEN", "key") == 10


def test_a_start_without_the_aof_does_not_cost_it(start_cowbell):
    server = start_cowbell(appendonly="yes")
    server("SET", "key", "logged")
    server.restart(appendonly="no", save="3600 1")
    assert server("DBSIZE") == 0
    assert server.restart(appendonly="yes")("GET", "key") == b"logged"


def test_a_backup_beside_the_aof_is_kept_and_the_logged_command_restores_it(start_cowbell):
    server = start_cowbell(appendonly="yes", save="3600 1", **PROMPT)
    server("SET", "key", "backed up")
    server("SAVE")
    backup = (server.dir / "dump.rdb").read_bytes()
    server("MSET", "key", "later", "other", 1)
    later = contents(server)
    server.restart()
    assert server.info().get("rdb_kept_snapshots", 0) == 0

    server.stop()
    (server.dir / "dump.rdb").write_bytes(backup)
    server.start()
    assert contents(server) == later
    server.restart()
    assert backup in files_in(server.dir).values()
    assert server.info()["rdb_kept_snapshots"] == 1

    replica = follow(start_cowbell(**PROMPT), server)
    advised = re.findall(r"To restore it, run: (SNAPSHOT RESTORE \S+)", server.log())
    assert server(*advised[0].split()) == "OK"
    assert_in_step(replica, server)
    assert server.restart(kill=True)("MGET", "key", "other") == [b"backed up", None]

    replaced = [kept["name"] for kept in kept_snapshots(server) if kept["reason"] == "replaced"]
    server("SNAPSHOT", "RESTORE", *replaced)
    assert contents(server) == later


@pytest.mark.parametrize("save", [["SAVE"], ["BGSAVE"], ["FLUSHALL"]])
def test_a_snapshot_that_appears_under_a_running_server_is_never_overwritten(start_cowbell, save):
    server = start_cowbell(save="3600 1")
    server("SAVE")
    for number in range(5):
        (server.dir / "dump.rdb").write_bytes(b"backup %d" % number)
        server(*save)
        wait_for_children(server)
    server("SAVE")
    assert {b"backup %d" % number for number in range(5)} < set(files_in(server.dir).values())
    assert len(kept_snapshots(server)) == 5


@pytest.mark.parametrize("name, complaint", [
    ("damaged.rdb", "checksum"), ("missing.rdb", "No such file"), ("../data/dump.rdb", "name")])
def test_a_restore_that_fails_leaves_the_data(start_cowbell, name, complaint):
    server = start_cowbell(appendonly="yes")
    server("SET", "key", "value")
    server("SAVE")
    damaged = (server.dir / "dump.rdb").read_bytes().replace(b"value", b"VALUE")
    (server.dir / "damaged.rdb").write_bytes(damaged)
    server("SET", "key", "later")
    with pytest.raises(ReplyError, match=complaint):
        server("SNAPSHOT", "RESTORE", name)
    assert server("APPEND", "key", "!") == 6
    assert server.restart(kill=True)("GET", "key") == b"later!"


def test_the_aof_follows_a_reload_of_another_snapshot(start_cowbell):
    server = start_cowbell(appendonly="yes", appendfsync="always")
    server("SET", "key", "saved")
    server("SAVE")
    server("MSET", "key", "later", "other", 1)
    server("DEBUG", "RELOAD", "NOSAVE")
    server("APPEND", "key", "!")
    assert server.restart(kill=True)("MGET", "key", "other") == [b"saved!", None]


@pytest.mark.parametrize("script", [ENDLESS, "redis.call('set', 'c', 1) " + ENDLESS])
def test_no_part_of_an_interrupted_transaction_is_stored_or_sent(start_cowbell, script):
    server = start_cowbell(appendonly="yes", busy_reply_threshold=1, **PROMPT)
    replica = follow(start_cowbell(), server)
    caller = server.client()
    caller.pipeline([["MULTI"], ["SET", "a", 1], ["EVAL", script, 0], ["SET", "b", 1]])
    caller.send("EXEC")
    wait_until(lambda: "BUSY" in str(server.shared.reply("PING")))
    server.shared.send("SHUTDOWN", "NOSAVE")
    assert caller.is_closed_by_server()
    server.wait_for_exit()
    wait_until(lambda: replica.info()["master_link_status"] == "down")
    assert replica("KEYS", "*") == []
    replica.kill()
    assert server.start()("KEYS", "*") == []


def test_a_torn_aof_on_a_full_disk_starts_and_its_tail_is_kept_later(start_cowbell):
    server = start_cowbell(appendonly="yes", start=False)
    server.start()("SET", "key", 1)
    server.stop()
    tail = encode(["SET", "torn", "x" * 200_000])[:-3]
    with open(aof_files(server)[-1], "ab") as increment:
        increment.write(tail)

    limited = start_cowbell(appendonly="yes", dir=server.dir, prefix=["prlimit", "--fsize=50000:"])
    assert limited("GET", "key") == b"1"
    limit_file_size(limited, resource.RLIM_INFINITY)
    wait_until(lambda: [path for path in server.dir.glob("*/*.dropped-at-*")
                        if path.read_bytes() == tail])
    limited("INCR", "key")
    assert limited.restart(kill=True)("GET", "key") == b"2"


def test_a_first_aof_that_does_not_fit_leaves_reads_served(cowbell, start_cowbell):
    cowbell("SET", "key", os.urandom(200_000))
    cowbell("SAVE")
    cowbell.stop()
    server = start_cowbell(appendonly="yes", dir=cowbell.dir, prefix=["prlimit", "--fsize=50000:"])
    assert server("STRLEN", "key") == 200_000
    assert server.shared.reply("SET", "other", 1).startswith("MISCONF")
    limit_file_size(server, resource.RLIM_INFINITY)
    wait_until(lambda: server.shared.reply("SET", "other", 1) == "OK")
    assert server.restart(kill=True)("DBSIZE") == 2


def test_growth_counts_from_the_last_rewrite_across_restarts(start_cowbell):
    server = start_cowbell(appendonly="yes", auto_aof_rewrite_min_size=1, rdbcompression="no")
    server("SET", "base", "x" * 100_000)
    wait_until(lambda: server.info()["aof_rewrites"], "the automatic rewrite")
    assert wait_for_children(server)["aof_last_bgrewrite_status"] == "ok"
    base = aof_files(server)[0]
    server("SET", "key", "x" * 60_000)
    server.restart()
    assert server.info()["aof_base_size"] == base.stat().st_size
    server("SET", "key", "y" * 60_000)
    wait_until(lambda: not base.exists(), "a rewrite")


def test_the_everysec_sync_does_not_wait_for_a_long_command(start_cowbell, tmp_path):
    server = start_cowbell(appendonly="yes", busy_reply_threshold=0)
    trace = tmp_path / "trace"
    with subprocess.Popen(["strace", "-f", "-e", "fdatasync", "-o", trace, "-p", str(server.pid)],
                          stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            server("SET", "key", 1)
            server.shared.send("EVAL", ENDLESS, 0)
            wait_until(lambda: "fdatasync" in trace.read_text(), "a sync", timeout=20)
        finally:
            server.kill()


def test_flushall_does_not_wait_for_its_save(start_cowbell):
    server = start_cowbell(save="3600 1")
    server("SET", "key", 1)
    server("SAVE")
    # Whoever opens this for writing waits for a reader.
    os.mkfifo(server.dir / "temp-2-dump.rdb")
    client = server.client(timeout=20)
    assert set(client.pipeline([["FLUSHALL"]] * 1000)) == {"OK"}
    assert client.info()["rdb_bgsave_in_progress"] == 1
    (server.dir / "temp-2-dump.rdb").read_bytes()
    wait_until(lambda: server.info()["rdb_changes_since_last_save"] == 0, "the retry")
    assert server.info()["rdb_saves"] < 10
    assert server.restart(kill=True)("DBSIZE") == 0


def test_flushall_in_a_transaction_does_not_save_half_of_it(start_cowbell):
    server = start_cowbell(save="3600 1")
    server.shared.pipeline([["SET", "old", 1], ["SAVE"],
                            ["MULTI"], ["FLUSHALL"], ["SET", "new", 1], ["EXEC"]])
    wait_until(lambda: server.info()["rdb_saves"] == 2)
    wait_for_children(server)
    assert server.restart(kill=True)("KEYS", "*") == [b"new"]


def test_a_log_that_nobody_reads_stops_no_client(start_cowbell, tmp_path):
    os.mkfifo(tmp_path / "log")
    with open(os.open(tmp_path / "log", os.O_RDWR), "rb") as reader:
        server = start_cowbell(logfile=tmp_path / "log")
        client = server.client(timeout=20)
        assert set(client.pipeline(["DEBUG", "LOG", "x" * 1000] for _ in range(3000))) == {"OK"}
        while b"lines of the log were dropped" not in reader.readline():
            client("DEBUG", "LOG", "later")
