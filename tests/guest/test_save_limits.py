"""Saves and the AOF against a real cgroup limit, a refused fork, a frozen disk and a full one."""

import contextlib
import select

import pytest

from harness import ReplyError, wait_until

PORT = 7300
MEGABYTE = 1 << 20


@contextlib.contextmanager
def cowbell_in_cgroup(guest, folder, options, limit="max"):
    with guest.cgroup("saves") as cgroup:
        guest.write(f"{cgroup}/memory.max", limit)
        server = guest.spawn_in(cgroup, f"cowbell-server --port {PORT} --dir {folder} "
                                        f"--enable-debug-command yes {options}")
        try:
            client = guest.client(PORT)
            wait_until(lambda: not client.info("persistence")["loading"])
            yield client, cgroup
        finally:
            print(server.kill()[-4000:])


def field(client, name):
    return client.info("persistence")[name]


def test_a_save_is_abandoned_before_the_kernel_kills(guest, folder):
    keys, size = 3500, 100 * 1024
    with cowbell_in_cgroup(guest, folder, "--save '3600 1'", 512 * MEGABYTE) as (client, cgroup):
        client("SET", "old", 1)
        client("SAVE")
        old_file = guest.run(f"md5sum <{folder}/dump.rdb")
        client("DEBUG", "POPULATE", keys, "key", size)
        client("CONFIG", "SET", "rdb-key-save-delay", 600_000_000)
        client("BGSAVE")
        overwrite = "redis.call('SET', KEYS[1], string.rep(string.rep('x', 1024), 100))"
        replies = client.pipeline(["EVAL", overwrite, 1, f"key:{key}"] for key in range(keys))

        assert replies == [None] * keys
        assert field(client, "saves_abandoned") >= 1
        assert "cgroup /saves has only" in field(client, "last_abandon_reason")
        assert guest.run(f"md5sum <{folder}/dump.rdb") == old_file

        # A retry that began during the overwriting is slow too, and has to be ended.
        client("CONFIG", "SET", "rdb-key-save-delay", 0, "save-stall-timeout", 5)
        wait_until(lambda: field(client, "rdb_consecutive_failures") == 0, "the retry", 180)
        assert guest.run(f"md5sum <{folder}/dump.rdb") != old_file
        assert "oom_kill 0" in guest.read(f"{cgroup}/memory.events")


def test_a_fork_that_strict_overcommit_refuses(guest, folder):
    guest.set("/proc/sys/vm/overcommit_memory", 2)
    guest.set("/proc/sys/vm/user_reserve_kbytes", 0)
    with cowbell_in_cgroup(guest, folder, "--save '3600 1'") as (client, _):
        client("DEBUG", "POPULATE", 100, "key", MEGABYTE)
        committed_kb = int(guest.run("grep Committed_AS /proc/meminfo").split()[1])
        ratio = guest.read("/proc/sys/vm/overcommit_ratio")
        guest.write("/proc/sys/vm/overcommit_kbytes", committed_kb + 60_000)
        try:
            with pytest.raises(ReplyError, match="Cannot allocate memory"):
                client("BGSAVE")
            assert client("STRLEN", "key:1") == MEGABYTE
            assert field(client, "last_fork_errno") == 12
            wait_until(lambda: field(client, "fork_failures") >= 2, "a retry")
        finally:
            guest.write("/proc/sys/vm/overcommit_ratio", ratio)
        wait_until(lambda: field(client, "rdb_last_bgsave_status") == "ok")
        assert field(client, "last_fork_errno") == 0
        client("SET", "key", 1)


def test_a_frozen_disk_holds_back_only_writers(guest, folder):
    options = "--save '' --appendonly yes --aof-buffer-limit 1mb"
    with cowbell_in_cgroup(guest, folder, options) as (reader, _):
        writer = guest.client(PORT)
        writer("SET", "key", "")
        guest.run("fsfreeze --freeze /")
        try:
            for _ in range(30):
                writer.send("EVAL", "redis.call('APPEND', 'key', string.rep('x', 1e5))", 0)
            wait_until(lambda: field(reader, "aof_unsynced_milliseconds") >= 6000)
            assert reader("PING") == "PONG"
            assert MEGABYTE <= reader("STRLEN", "key") < MEGABYTE + 100_000
            assert not select.select([writer.socket], [], [], 0)[0]
        finally:
            guest.run("fsfreeze --unfreeze /")
        assert [writer.read() for _ in range(30)] == [None] * 30
        wait_until(lambda: field(reader, "aof_unsynced_bytes") == 0)


def test_a_disk_that_fills_during_a_rewrite(guest, folder):
    options = "--save '' --appendonly yes --rdbcompression no"
    guest.run(f"mount -t tmpfs -o size=16m tmpfs {folder}")
    try:
        with cowbell_in_cgroup(guest, folder, options) as (writer, _):
            reader = guest.client(PORT)
            writer("DEBUG", "POPULATE", 100, "key", 300_000)
            writer("CONFIG", "SET", "rdb-key-save-delay", 1_000_000)
            writer("BGREWRITEAOF")
            wait_until(lambda: field(reader, "current_save_keys_processed") >= 1)
            fill = f"cat /dev/zero >>{folder}/filler"
            guest.run(fill, check=False)
            writer("APPEND", "log", "a" * 20_000)
            wait_until(lambda: field(reader, "aof_last_bgrewrite_status") == "err")

            guest.run(fill, check=False)
            writer.send("APPEND", "log", "b" * 20_000)
            wait_until(lambda: "No space left" in str(reader.reply("DEL", "nothing")))
            guest.run(f"rm {folder}/filler")
            assert writer.read() == 40_000
            wait_until(lambda: field(reader, "aof_last_write_status") == "ok")
            writer("APPEND", "log", "c")
        with cowbell_in_cgroup(guest, folder, options) as (reader, _):
            assert reader("GET", "log") == b"a" * 20_000 + b"b" * 20_000 + b"c"
            assert "dropped" not in guest.run(f"ls {folder}/appendonlydir")
    finally:
        guest.run(f"umount {folder}")
