"""A save holds the data as it was at the fork, whatever changes meanwhile.

The child unmaps each part of the heap once it has written it, and the server reuses and compacts
those parts at once. So the data spans many chunks, and the saves follow each other closely.
"""

import os
import random

import pytest

from harness import wait_until
from harness.contents import contents
from harness.persistence import YEAR_2100_MS, start_on_copy, wait_for_children
from harness.random_commands import random_writes
from harness.random_commands.templates import DATA

SEEDS = range(int(os.environ.get("COWBELL_SNAPSHOT_SEEDS", 2)))
KEYS_OF_A_TYPE = 40


def varied_change(chance):
    """One that keeps values near the sizes at which their layout changes."""
    def text():
        return chance.randbytes(chance.choice([3, 60, 190, 510, 4096, 16380, 70_000]) +
                                chance.randrange(8))

    def small():
        return chance.randbytes(chance.choice([2, 40]))

    kind = chance.choice(["string", "hash", "list", "set", "zset", "stream", "hll"])
    number = chance.randrange(KEYS_OF_A_TYPE * (8 if kind == "string" else 1))
    key, name = f"{kind}:{number}", chance.randrange(30)
    element = text if number % 2 else small
    later = YEAR_2100_MS + chance.randrange(50)
    if chance.random() < 0.25:
        return chance.choice([
            ("PEXPIREAT", key, later), ("PEXPIREAT", key, later), ("PERSIST", key), ("TOUCH", key),
            ("RENAME", key, f"{kind}:{chance.randrange(KEYS_OF_A_TYPE)}"), ("MOVE", key, 1),
            ("COPY", key, f"{kind}:{number + 2}", "REPLACE"), ("UNLINK", key)])
    return chance.choice({
        "string": [("SET", key, text()), ("SET", key, text(), "KEEPTTL"), ("APPEND", key, small()),
                   ("SETBIT", key, chance.randrange(200_000), 1), ("SETRANGE", key, name, small())],
        "hash": [("HSET", key, name, element()), ("HSET", key, name + 1, element(), name, "v"),
                 ("HDEL", key, name), ("HPEXPIREAT", key, later, "FIELDS", 2, name, name + 1),
                 ("HPERSIST", key, "FIELDS", 1, name)],
        "list": [("RPUSH", key, element(), small()), ("LPUSH", key, element()), ("LPOP", key),
                 ("LSET", key, 1, element())],
        "set": [("SADD", key, element(), name), ("SADD", key, name), ("SPOP", key)],
        "zset": [("ZADD", key, name, element(), 1, name), ("ZINCRBY", key, 3, name),
                 ("ZPOPMIN", key)],
        "stream": [("XADD", key, "MAXLEN", 9, "*", "field", element()),
                   ("XGROUP", "CREATE", key, "group", 0),
                   ("XREADGROUP", "GROUP", "group", name % 3, "COUNT", 2, "STREAMS", key, ">"),
                   ("XGROUP", "DELCONSUMER", key, "group", name % 9)],
        "hll": [("PFADD", key, *(small() for _ in range(200)))],
    }[kind])


def lasting_contents(server):
    """Without what a replica and a restart count differently."""
    found = contents(server)
    for stored in found.values():
        for group in stored.value["groups"].values() if stored.type == "stream" else ():
            del group["entries_read"]
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_file_holds_the_data_of_its_fork_and_the_server_loses_no_change(start_cowbell, seed):
    chance = random.Random(seed)
    server = start_cowbell(rdbcompression="no", repl_diskless_sync_delay=0)
    # It never forks, so it holds the same data in the plainest way.
    twin = start_cowbell(replicaof=["127.0.0.1", server.port])
    wait_until(lambda: twin.info("replication")["master_link_status"] == "up")
    wait_for_children(server)
    filler = server.client(db=15)

    def change(count):
        server.shared.pipeline(varied_change(chance) for _ in range(count))
        server.shared.pipeline(random_writes(chance.getrandbits(32), count // 2, DATA,
                                             without=("flushall", "flushdb", "swapdb")))

    for round_ in range(3):
        for batch in range(8):
            filler("DEBUG", "POPULATE", 100, f"{round_}:{batch}", 40_000)
            change(100)
        held = lasting_contents(twin_in_step(server, twin))
        at_fork = {(db, key): stored for (db, key), stored in held.items() if db != 15}
        server("CONFIG", "SET", "rdb-key-save-delay", 1000)
        # What the filler leaves is sparse, so the save begins with much to compact.
        assert filler.pipeline([("FLUSHDB", "SYNC"), ("BGSAVE",)])[1].startswith("Background")
        change(300)
        while server.info("persistence")["rdb_bgsave_in_progress"]:
            change(30)
        assert wait_for_children(server)["rdb_last_bgsave_status"] == "ok"

        restored = start_on_copy(start_cowbell(start=False), server.dir / "dump.rdb")
        assert lasting_contents(restored) == at_fork
        restored.kill()
    assert {stored.type for stored in at_fork.values()} == {
        "string", "hash", "list", "set", "zset", "stream"}
    assert lasting_contents(server) == lasting_contents(twin_in_step(server, twin))


def twin_in_step(server, twin):
    offset = server.info("replication")["master_repl_offset"]
    wait_until(lambda: twin.info("replication")["master_repl_offset"] >= offset)
    return twin
