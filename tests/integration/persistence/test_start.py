"""Starting from damaged, missing and contested files, and what `cowbell check` says of them."""

import json
import shutil
import subprocess

import pytest

from harness import ServerExited, binary, encode
from harness.persistence import aof_files, everything, files_in, fill_with_sample, rewrite_aof

SET = encode(["SET", "key", "late"])


def check(path):
    done = subprocess.run([binary("cowbell"), "check", "--json", path], capture_output=True)
    report = json.loads(done.stdout)
    assert done.returncode == ["sound", "torn", "unusable"].index(report["verdict"])
    return report


def refusal_of(server, **directives):
    """What it says as it declines to start. It must change no file."""
    before = files_in(server.dir)
    said = len(server.log()) if server.started else 0
    with pytest.raises(ServerExited, match="exit status 1"):
        server.start(**directives)
    assert files_in(server.dir) == before
    return server.log()[said:]


@pytest.fixture
def stopped(start_cowbell):
    """Has one key in its AOF's base, and another in the increment."""
    server = start_cowbell(appendonly="yes")
    server("SET", "base", 1)
    rewrite_aof(server)
    for value in ("first", "second", "kept"):
        server("SET", "key", value)
    assert server.stop() == 0
    return server


@pytest.mark.parametrize("tail, what", [
    (bytes(12), "zeros"),
    (SET[:-3], "an unfinished command"),
    (SET[:9] + bytes(4096), "an unfinished command"),
    (encode(["MULTI"]) + SET, "an unfinished transaction"),
    (encode(["MULTI"]) + SET + b"*1\r\n$4\r\nEX", "an unfinished transaction"),
], ids=range(5))
def test_a_torn_tail_is_set_aside(stopped, tail, what):
    increment = aof_files(stopped)[-1]
    whole = increment.read_bytes()
    increment.write_bytes(whole + tail)
    report = check(increment.parent)
    assert report["verdict"] == "torn"
    assert f"{increment.name}: at offset {len(whole)}: it ends in {what}" in report["problem"]
    assert "aof-load-truncated" in refusal_of(stopped, aof_load_truncated="no")

    stopped.start(aof_load_truncated="yes")
    assert f"ends in {what} at offset {len(whole)}. Dropped those {len(tail)}" in stopped.log()
    assert increment.with_name(f"{increment.name}.dropped-at-{len(whole)}").read_bytes() == tail
    stopped("APPEND", "key", "!")
    assert stopped.restart(kill=True)("MGET", "base", "key") == [b"1", b"kept!"]
    assert check(increment.parent)["verdict"] == "sound"


@pytest.mark.parametrize("damage", [b"?6\r\nsecond", bytes(10), b"$6000\r\nsec"], ids=range(3))
def test_damage_in_mid_file_stops_the_start(stopped, damage):
    increment = aof_files(stopped)[-1]
    whole = increment.read_bytes()
    increment.write_bytes(whole.replace(b"$6\r\nsecond", damage))
    # A length that is too long is noticed only at the end, and blamed on its command.
    offset = whole.index(encode(["SET", "key", "second"]) if b"$" in damage else b"$6\r\nsecond")
    assert f"{increment}: at offset {offset}:" in refusal_of(stopped)
    assert f"{increment}: at offset {offset}:" in check(increment.parent)["problem"]


def test_a_command_that_cannot_run_stops_the_start(stopped):
    increment = aof_files(stopped)[-1]
    whole = increment.read_bytes()
    increment.write_bytes(whole + encode(["JSON.SET", "key", "$", "1"]))
    assert f'at offset {len(whole)}: unknown command "JSON.SET"' in refusal_of(stopped)


@pytest.mark.parametrize("victim, contents, complaint", [
    ("*.manifest", b"", "appendonly.aof.manifest: it lists no file to load"),
    ("*.manifest", b"file ../x seq 1 type b\n", "line 1: `file` must be a name in the same folder"),
    ("*.manifest", None, "appendonly.aof.manifest is missing, but"),
    ("*.base.rdb", None, "base.rdb is listed in the manifest, but is missing"),
    ("*.base.rdb", b"", "base.rdb is empty"),
    ("*.incr.aof", None, "incr.aof is listed in the manifest, but is missing"),
], ids=range(6))
def test_an_incomplete_aof_is_never_an_empty_start(stopped, victim, contents, complaint):
    [path] = stopped.dir.glob(f"appendonlydir/{victim}")
    path.unlink()
    if contents is not None:
        path.write_bytes(contents)
    assert complaint in refusal_of(stopped)
    assert check(path.parent)["verdict"] == "unusable"


def test_a_manifest_that_was_edited_by_hand(stopped):
    path = stopped.dir / "appendonlydir/appendonly.aof.manifest"
    edited = path.read_bytes().replace(b"\n", b"  \r\n\r\n").replace(b" seq", b"\tSEQ")
    path.write_bytes(b"\xef\xbb\xbf# Restored\r\n" + edited.rstrip())
    assert stopped.start()("MGET", "base", "key") == [b"1", b"kept"]


def test_the_first_aof_is_built_from_the_rdb_and_then_wins(cowbell):
    fill_with_sample(cowbell)
    cowbell("SAVE")
    cowbell.restart(appendonly="yes")
    assert cowbell("APPEND", "text", "!") == 6
    expected = everything(cowbell)
    assert everything(cowbell.restart(kill=True)) == expected


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_a_single_file_aof_is_upgraded(start_redis, start_cowbell, preamble):
    # Under everysec, Redis puts off a write while a sync is running, and answers all the same.
    source = start_redis(appendonly="yes", appendfsync="no", aof_use_rdb_preamble=preamble)
    fill_with_sample(source)
    rewrite_aof(source)
    source("APPEND", "text", "!")
    server = start_cowbell(start=False, appendonly="yes")
    single = server.dir / "appendonly.aof"
    single.write_bytes(b"".join(path.read_bytes() for path in aof_files(source)))
    assert everything(server.start()) == everything(source)
    assert not single.exists()
    assert everything(server.restart(kill=True)) == everything(source)


@pytest.mark.parametrize("directives, other_name", [
    ({"save": "3600 1"}, {"dbfilename": "other.rdb"}),
    ({"appendonly": "yes"}, {"appendfilename": "other.aof"}),
], ids=["rdb", "aof"])
def test_two_servers_cannot_share_files(start_cowbell, directives, other_name):
    first = start_cowbell(**directives)
    second = start_cowbell(start=False, dir=first.dir, **directives)
    assert "another server is using" in refusal_of(second)
    second.start(**other_name)


def test_check_of_an_rdb(cowbell):
    fill_with_sample(cowbell)
    keys = len(everything(cowbell)) - 1
    cowbell("SAVE")
    cowbell.stop()
    path = cowbell.dir / "dump.rdb"
    whole = path.read_bytes()
    assert check(path) == {"verdict": "sound", "kind": "rdb", "bytes": len(whole), "keys": keys,
                           "libraries": 1, "rdb_version": 10, "checksummed": True}

    record = whole.index(b"\x00\x04text\x05hello")
    for damaged, complaint in [
        (whole.replace(b"hello", b"jello"), f"at offset {len(whole) - 8}: the checksum"),
        (whole[:record + 9], f'at offset {record}, key "text" in database 0: the data ends'),
    ]:
        path.write_bytes(damaged)
        assert complaint in check(path)["problem"]
        assert complaint in refusal_of(cowbell)


def test_check_shows_progress_on_a_large_file(start_cowbell):
    server = start_cowbell(rdbcompression="no")
    server("DEBUG", "POPULATE", 400, "key", 100_000)
    server("SAVE")
    done = subprocess.run([binary("cowbell"), "check", server.dir / "dump.rdb"], check=True,
                          capture_output=True, text=True)
    assert "Checked 50% of" in done.stderr
    assert "400 keys" in done.stdout


def test_check_of_an_aof_in_use_and_of_a_copy(stopped, tmp_path):
    stopped.start()
    shutil.copytree(stopped.dir / "appendonlydir", tmp_path / "copy")
    for path in (stopped.dir / "appendonlydir", tmp_path / "copy/appendonly.aof.manifest"):
        report = check(path)
        assert (report["verdict"], report["keys"], report["commands"]) == ("sound", 1, 4)


def test_a_command_whose_key_was_never_logged_is_skipped_with_a_warning(start_cowbell):
    server = start_cowbell(appendonly="yes")
    server("DEBUG", "POPULATE", 1)
    server("RENAME", "key:0", "moved")
    server("SET", "later", 1)
    assert server.restart(kill=True)("KEYS", "*") == [b"later"]
    assert "no such key" in server.log()


def test_a_stream_whose_count_has_overflowed_is_rewritten_as_commands(start_cowbell):
    server = start_cowbell(appendonly="yes", aof_use_rdb_preamble="no")
    server("XADD", "stream", "1-1", "a", "b")
    server("XSETID", "stream", "1-1", "ENTRIESADDED", 2**63 - 1)
    server("XADD", "stream", "2-1", "a", "b")
    rewrite_aof(server)
    assert server.restart()("XLEN", "stream") == 2


def test_the_folder_cannot_change_under_the_aof(start_cowbell, tmp_path):
    server = start_cowbell(appendonly="yes", enable_protected_configs="yes")
    assert "appendonly" in server.shared.reply("CONFIG", "SET", "dir", str(tmp_path))
    server("SET", "key", 1)
    assert server.restart(kill=True)("GET", "key") == b"1"
