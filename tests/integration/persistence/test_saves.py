"""Saves and rewrites by a real child."""

import os
import signal
from pathlib import Path

import pytest

from harness import ReplyError, wait_until
from harness.persistence import (SMALL_LIMITS, aof_files, everything, files_in,
                                 fill_with_sample, rewrite_aof, start_on_copy, wait_for_children)
from harness.random_commands import random_writes
from harness.random_commands.templates import DATA, NEWER
from harness.server import lives_in_group

FOREVER_US = 600_000_000


def start_endless_child(server, command="BGSAVE"):
    server("SET", "key", "value")
    server("CONFIG", "SET", "rdb-key-save-delay", FOREVER_US)
    server(command)
    server("CONFIG", "SET", "rdb-key-save-delay", 0)
    wait_until(lambda: [path for path in server.dir.rglob("temp-*") if "manifest" not in path.name])
    return server.child()


def disturb(server, flush):
    """Changes every type in place, then has keys expire, be evicted and be flushed."""
    client = server.client()
    client.pipeline([
        ["SETRANGE", "big:string", 3_000_000, "changed"], ["LSET", "big:list", 1500, "changed"],
        ["SPOP", "big:set", 1000], ["ZINCRBY", "big:zset", 5, 7], ["HSET", "big:hash", 7, "new"],
        ["XTRIM", "stream", "MAXLEN", 1], ["HPERSIST", "timed:large", "FIELDS", 1, "a"],
        ["PFADD", "hyperloglog", "d"], ["FUNCTION", "FLUSH"]])
    client.pipeline(["PEXPIRE", key, 1] for key in client("KEYS", "*")[::3])
    wait_until(lambda: server.info("stats")["expired_keys"] > 20)
    client.pipeline(random_writes(2, 3000, [*DATA, *NEWER]))
    client("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", 1)
    wait_until(lambda: server.info("stats")["evicted_keys"] > 100)
    client("CONFIG", "SET", "maxmemory", 0)
    client.pipeline(flush)
    client.pipeline(random_writes(3, 1000, [*DATA, *NEWER]))


@pytest.mark.parametrize("command, preamble", [
    ("BGSAVE", "yes"), ("BGREWRITEAOF", "yes"), ("BGREWRITEAOF", "no")])
def test_a_slow_save_holds_exactly_the_data_at_the_fork(start_cowbell, command, preamble):
    server = start_cowbell(appendonly="yes", aof_use_rdb_preamble=preamble,
                           auto_aof_rewrite_percentage=0, **SMALL_LIMITS)
    server.shared.pipeline(random_writes(1, 3000, [*DATA, *NEWER]))
    fill_with_sample(server, field_ttls=True)
    numbers = range(3000)
    pairs = [number for number in numbers for _ in range(2)]
    for fill in (["SET", "big:string", os.urandom(5_000_000)], ["RPUSH", "big:list", *numbers],
                 ["SADD", "big:set", *numbers], ["ZADD", "big:zset", *pairs],
                 ["HSET", "big:hash", *pairs], ["DEBUG", "POPULATE", 500]):
        server(*fill)
    at_the_fork = everything(server)

    server("CONFIG", "SET", "rdb-key-save-delay", 2000)
    server("CONFIG", "RESETSTAT")
    server(command)
    child = server.child()
    os.kill(child, signal.SIGSTOP)
    # FLUSHALL ends a BGSAVE, but not a rewrite.
    each_flushdb = [words for db in range(16) for words in (["SELECT", db], ["FLUSHDB"])]
    disturb(server, each_flushdb if command == "BGSAVE" else [["FLUSHALL"]])
    progress = server.info("persistence")
    assert progress["current_save_keys_processed"] < progress["current_save_keys_total"]
    os.kill(child, signal.SIGCONT)
    server.shared.pipeline(random_writes(4, 1000, [*DATA, *NEWER]))
    wait_for_children(server)

    reader = start_cowbell(start=False)
    if command == "BGSAVE":
        start_on_copy(reader, server.dir / "dump.rdb")
    else:
        (reader.dir / "appendonly.aof").write_bytes(aof_files(server)[0].read_bytes())
        reader.start(appendonly="yes")
        at_the_end = everything(server)
        assert everything(server.restart(kill=True)) == at_the_end
    assert everything(reader) == at_the_fork


@pytest.mark.parametrize("save", ["", "3600 1"])
def test_flushall_ends_a_bgsave_and_its_keys_do_not_come_back(start_cowbell, save):
    server = start_cowbell(save=save)
    start_endless_child(server)
    server("FLUSHALL")
    assert wait_for_children(server)["rdb_last_bgsave_status"] == "ok"
    wait_until(lambda: not list(server.dir.glob("temp-*")))
    assert server.restart(kill=True)("DBSIZE") == 0


def test_a_stopped_child_is_ended_and_saving_works_again(cowbell):
    child = start_endless_child(cowbell)
    os.kill(child, signal.SIGSTOP)
    cowbell("CONFIG", "SET", "save-stall-timeout", 1)
    wait_until(lambda: cowbell.info()["saves_abandoned"])
    cowbell("CONFIG", "SET", "save-stall-timeout", 300)
    assert "no progress for 1 s" in cowbell.info()["last_abandon_reason"]
    assert f"Abandoned the work of child {child}" in cowbell.log()
    assert not Path(f"/proc/{child}").exists()

    cowbell("SET", "key", "later")
    wait_until(lambda: cowbell.info()["rdb_consecutive_failures"] == 0, "the retry")
    assert list(files_in(cowbell.dir)) == ["dump.rdb"]


def test_the_child_holds_no_socket_and_dies_with_its_parent(cowbell):
    pid = start_endless_child(cowbell)
    child = Path(f"/proc/{pid}")
    # Until then it opens and closes files in /proc, to measure its memory.
    wait_until(lambda: "nanosleep" in (child / "wchan").read_text(), "the child to reach its key")
    held = [path.readlink() for path in (child / "fd").iterdir() if int(path.name) > 2]
    assert [path.name for path in held] == ["temp-1-dump.rdb"]
    assert (child / "oom_score_adj").read_text() == "1000\n"

    assert lives_in_group(pid, cowbell.pid)
    cowbell.process.kill()
    wait_until(lambda: not lives_in_group(pid, cowbell.pid))
    assert not files_in(cowbell.restart(kill=True).dir)


def test_a_failed_save_stops_writes_until_one_succeeds(start_either):
    server = start_either(save="3600 1")
    (server.dir / "dump.rdb").mkdir()
    server("BGSAVE")
    assert wait_for_children(server)["rdb_last_bgsave_status"] == "err"
    with pytest.raises(ReplyError, match="^MISCONF"):
        server("SET", "key", 1)
    assert server("GET", "key") is None
    server("CONFIG", "SET", "stop-writes-on-bgsave-error", "no")
    server("SET", "key", 1)
    server("CONFIG", "SET", "stop-writes-on-bgsave-error", "yes")

    (server.dir / "dump.rdb").rmdir()
    wait_until(lambda: server.shared.reply("SAVE") == "OK")
    server("SET", "key", 2)


def test_one_child_runs_at_a_time_and_others_wait_their_turn(start_either):
    server = start_either()
    child = start_endless_child(server, "BGREWRITEAOF")
    with pytest.raises(ReplyError, match="Use BGSAVE SCHEDULE"):
        server("BGSAVE")
    with pytest.raises(ReplyError, match="already in progress"):
        server("BGREWRITEAOF")
    assert server("BGSAVE", "SCHEDULE") == "Background saving scheduled"
    os.kill(child, signal.SIGKILL)
    wait_until((server.dir / "dump.rdb").exists)
    info = wait_for_children(server)
    assert info["aof_last_bgrewrite_status"] == "err"
    assert info["rdb_last_save_time"] == server("LASTSAVE")


@pytest.mark.parametrize("save, options, kept", [
    ("3600 1", None, True), ("", None, False), ("", ["SAVE"], True), ("3600 1", ["NOSAVE"], False)])
def test_saving_at_shutdown(start_either, save, options, kept):
    server = start_either(save=save)
    start_endless_child(server)
    if options is None:
        server.process.terminate()
    else:
        server.shared.send("SHUTDOWN", *options)
    assert server.wait_for_exit() == 0
    assert server.start()("EXISTS", "key") == kept


def test_compression_and_checksums_follow_their_settings(cowbell):
    def saved_with(setting):
        cowbell.restart(rdbcompression=setting, rdbchecksum=setting)
        cowbell("SET", "key", "ab" * 5000)
        cowbell("DEBUG", "RELOAD")
        assert cowbell("GET", "key") == b"ab" * 5000
        return (cowbell.dir / "dump.rdb").read_bytes()

    plain, compressed = saved_with("no"), saved_with("yes")
    assert len(compressed) < 1000 < 10_000 < len(plain)
    assert plain[-8:] == bytes(8) != compressed[-8:]


def test_the_aof_is_rewritten_as_it_grows(start_cowbell):
    server = start_cowbell(appendonly="yes", auto_aof_rewrite_min_size=100_000)
    server.shared.pipeline(["SET", "key", "x" * 1000] for _ in range(90))
    assert server.info()["aof_rewrites"] == 0
    server("SET", "key", "y" * 20_000)
    wait_until(lambda: server.info()["aof_rewrites"])
    size = wait_for_children(server)["aof_current_size"]
    assert size == sum(path.stat().st_size for path in aof_files(server)) < 2000


def test_turning_the_aof_on_and_off(cowbell):
    for text in "abc":
        cowbell("CONFIG", "SET", "appendonly", "no")
        cowbell("APPEND", "key", text)
        cowbell("CONFIG", "SET", "appendonly", "yes")
        cowbell("APPEND", "key", text.upper())
    wait_for_children(cowbell)
    assert cowbell.restart(kill=True, appendonly="yes")("GET", "key") == b"aAbBcC"
    assert len(files_in(cowbell.dir)) == 3


def test_expiry_times_do_not_move_and_replay_does_not_expire(start_cowbell):
    server = start_cowbell(appendonly="yes")
    server("HSET", "hash", "gone", 1, "kept", 1)
    server.shared.pipeline([
        ["MULTI"], ["SET", "gone", 1, "PX", 1000], ["INCR", "gone"],
        ["SET", "kept", 1, "PX", 1], ["PERSIST", "kept"],
        ["HPEXPIRE", "hash", 1, "FIELDS", 2, "gone", "kept"],
        ["HPERSIST", "hash", "FIELDS", 1, "kept"], ["EXEC"]])
    server.kill()
    server.start()
    wait_until(lambda: not server("EXISTS", "gone"))
    assert server("GET", "kept") == b"1"
    assert server("HKEYS", "hash") == [b"kept"]


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_a_rewrite_keeps_a_pending_entry_that_has_left_its_stream(start_cowbell, preamble):
    server = start_cowbell(appendonly="yes", aof_use_rdb_preamble=preamble)
    for number in range(1, 7):
        server("XADD", "stream", number, "field", number)
    server("XGROUP", "CREATE", "stream", "group", 0)
    server("XREADGROUP", "GROUP", "group", "reader", "STREAMS", "stream", ">")
    server("COPY", "stream", "trimmed")
    server("XTRIM", "trimmed", "MAXLEN", 0)
    server("XDEL", "stream", 1, 3, 6)
    expected = everything(server)
    rewrite_aof(server)
    assert everything(server.restart(kill=True)) == expected
