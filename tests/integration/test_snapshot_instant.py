"""A save holds the data as it was at the fork, whatever changes meanwhile.

The child unmaps each part of the heap once it has written it, and the server reuses and compacts
those parts at once. So the data spans many chunks, and the saves follow each other closely.
"""

import os
import random

import pytest

from harness import wait_until
from harness.client import parse_info
from harness.contents import contents, drop_from_groups
from harness.persistence import YEAR_2100_MS, start_on_copy, wait_for_children
from harness.random_commands import random_writes
from harness.random_commands.generator import DATA_OF
from harness.resp import Error

SEEDS = range(int(os.environ.get("COWBELL_SNAPSHOT_SEEDS", 2)))
KEYS_OF_A_TYPE = 40
FAMILIES = sorted({family for families in DATA_OF.values() for family in families})
# Rounds go on until each of these has been seen to change, or to change something, during a save.
LAYOUTS = {"string embstr", "string raw", "list short", "list long", "set intset",
           "set short", "set long", "zset listpack", "zset skiplist", "hash listpack",
           "hash listpackex", "hash hashtable", "stream stream"}
COMMANDS = {"PFADD", "GEOADD", "SETBIT", "HPEXPIREAT", "HSETEX", "HGETEX", "HGETDEL", "MSETEX",
            "DELEX", "INCREX", "XREADGROUP", "XNACK", "XACKDEL", "XDELEX", "XCFGSET"}


def varied_change(chance):
    """One that keeps values near the sizes at which their layout changes."""
    def text():
        return chance.randbytes(chance.choice([3, 60, 190, 510, 4096, 16380, 70_000]) +
                                chance.randrange(8))

    def small():
        return chance.randbytes(chance.choice([2, 40]))

    kind = chance.choice(["string", "hash", "hash", "list", "set", "zset", "stream", "stream",
                          "others"])
    number = chance.randrange(KEYS_OF_A_TYPE * 8 if kind == "string" else
                              KEYS_OF_A_TYPE // 4 if kind in ("hash", "stream") else KEYS_OF_A_TYPE)
    key, name = f"{kind}:{number}", chance.randrange(30)
    element = text if number % 2 else small
    later = YEAR_2100_MS + chance.randrange(50)
    fields = ("FIELDS", 3, name, name + 1, name + 2)
    ids = ("IDS", 8, *(f"1-{each}" for each in range(name % 4, 32, 4)))
    references = chance.choice(["KEEPREF", "DELREF", "ACKED"])
    if chance.random() < 0.2:
        return chance.choice([
            ("PEXPIREAT", key, later), ("PEXPIREAT", key, later), ("PERSIST", key), ("TOUCH", key),
            ("RENAME", key, f"{kind}:{chance.randrange(KEYS_OF_A_TYPE)}"), ("MOVE", key, 1),
            ("COPY", key, f"{kind}:{number + 2}", "REPLACE"), ("UNLINK", key)])
    return chance.choice({
        "string": [("SET", key, text()), ("SET", key, text(), "KEEPTTL"), ("APPEND", key, small()),
                   ("SETBIT", key, chance.randrange(200_000), 1), ("SETRANGE", key, name, small()),
                   ("MSETEX", 1, key, text(), "PXAT", later), ("GETEX", key, "PXAT", later),
                   ("DELEX", key, "IFNE", "other")],
        "hash": [("HSET", key, name, element()), ("HSET", key, name + 1, element(), name, "v"),
                 ("HSETEX", key, "PXAT", later, "FIELDS", 1, name, element()),
                 ("HSETEX", key, "KEEPTTL", "FIELDS", 1, name, element()), ("HDEL", key, name),
                 ("HPEXPIREAT", key, later, *fields), ("HPERSIST", key, *fields),
                 ("HGETEX", key, "PXAT", later, *fields), ("HGETDEL", key, *fields)],
        "list": [("RPUSH", key, element(), small()), ("LPUSH", key, element()), ("LPOP", key),
                 ("LSET", key, 1, element())],
        "set": [("SADD", key, name if number % 4 == 0 else element(), name), ("SADD", key, name),
                ("SPOP", key)],
        "zset": [("ZADD", key, name, element(), 1, name), ("ZINCRBY", key, 3, name),
                 ("ZPOPMIN", key)],
        "stream": [*[("XADD", key, "MAXLEN", 9, "1-*", "field", element())] * 4,
                   ("XGROUP", "CREATE", key, "group", 0, "MKSTREAM"),
                   ("XREADGROUP", "GROUP", "group", name % 3, "COUNT", 4, "STREAMS", key, ">"),
                   ("XREADGROUP", "GROUP", "group", name % 3, "CLAIM", 0, "STREAMS", key, ">"),
                   ("XGROUP", "DELCONSUMER", key, "group", name % 9),
                   ("XNACK", key, "group", "FAIL", *ids, "FORCE"),
                   ("XACKDEL", key, "group", references, *ids), ("XDELEX", key, references, *ids)],
        "others": [("PFADD", f"hll:{number}", *(small() for _ in range(200))),
                   ("GEOADD", f"geo:{number % 4}", name, number, element()),
                   ("INCREX", f"counter:{number % 4}", "PXAT", later),
                   ("XCFGSET", f"once:{number % 4}", "IDMP-MAXSIZE", name + 1),
                   *[("XADD", f"once:{number % 4}", "IDMP", name % 3, small(), "*", "a", 1)] * 2],
    }[kind])


def changes(chance, count):
    return [*(varied_change(chance) for _ in range(count)),
            *random_writes(chance.getrandbits(32), count // 2, FAMILIES,
                           without=("flushall", "flushdb", "swapdb"))]


def lasting_contents(server):
    """Without what a replica and a restart count differently."""
    found = contents(server)
    drop_from_groups(found, "entries_read")
    for (db, key), stored in found.items():
        if stored.type == "stream" and key.startswith(b"once:"):
            with server.client(db=db) as client:
                reply = client("XINFO", "STREAM", key)
            stored.value["remembered"] = dict(zip(reply[::2], reply[1::2])).get(b"iids-tracked")
    return found


def layout_of(stored, encoding):
    # OBJECT ENCODING has one name for both forms of these.
    if stored.type in ("list", "set") and encoding != b"intset":
        size = sum(map(len, stored.value))
        encoding = b"short" if size < 200 else b"long" if size > 16_000 else encoding
    return f"{stored.type} {encoding.decode()}"


def had_effect(command, reply):
    if isinstance(reply, Error) or reply == "QUEUED":
        return False
    if isinstance(reply, list):
        return any(each not in (None, 0, -1, -2) for each in reply)
    return bool(reply) or command == "SETBIT"


def save_amid(server, burst, at_fork):
    """Returns the layouts that the burst changed and the commands that did it, unless the save
    had ended by then."""
    keys = [key for db, key in at_fork if db == 0]
    encodings = server.shared.pipeline(("OBJECT", "ENCODING", key) for key in keys)
    digest = ("DEBUG", "DIGEST-VALUE", *keys)
    before = server(*digest)
    # What the filler leaves is sparse, so the save begins with much to compact.
    start = [("SELECT", 15), ("FLUSHDB", "SYNC"), ("SELECT", 0), ("BGSAVE",)]
    *replies, info, after = server.shared.pipeline([*start, *burst, ("INFO",), digest])
    assert replies[len(start) - 1] == "Background saving started"
    if not parse_info(info)["rdb_bgsave_in_progress"]:
        return set()
    changed = {layout_of(at_fork[0, key], encoding)
               for key, encoding, old, new in zip(keys, encodings, before, after)
               if new != old and set(new) != {"0"}}
    names = (name.decode() if isinstance(name, bytes) else name for name, *_ in burst)
    return changed | {name for name, reply in zip(names, replies[len(start):])
                      if had_effect(name, reply)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_file_holds_the_data_of_its_fork_and_the_server_loses_no_change(start_cowbell, seed):
    chance = random.Random(seed)
    remembering = {"stream_idmp_duration": 86400}
    server = start_cowbell(rdbcompression="no", repl_diskless_sync_delay=0, **remembering)
    # It never forks, so it holds the same data in the plainest way.
    twin = start_cowbell(replicaof=["127.0.0.1", server.port], **remembering)
    wait_until(lambda: twin.info("replication")["master_link_status"] == "up")
    wait_for_children(server)
    filler = server.client(db=15)

    unseen = LAYOUTS | COMMANDS
    for round_ in range(12):
        for batch in range(8):
            filler("DEBUG", "POPULATE", 100, f"{round_}:{batch}", 40_000)
            server.shared.pipeline(changes(chance, 100))
        held = lasting_contents(twin_in_step(server, twin))
        at_fork = {(db, key): stored for (db, key), stored in held.items() if db != 15}
        # Longer each time, for a machine so busy that the save ends before the burst does.
        server("CONFIG", "SET", "rdb-key-save-delay", 1000 * max(1, round_ - 1))
        unseen -= save_amid(server, changes(chance, 500), at_fork)
        while server.info("persistence")["rdb_bgsave_in_progress"]:
            server.shared.pipeline(changes(chance, 30))
        assert wait_for_children(server)["rdb_last_bgsave_status"] == "ok"

        restored = start_on_copy(start_cowbell(start=False, **remembering), server.dir / "dump.rdb")
        assert lasting_contents(restored) == at_fork
        restored.kill()
        if round_ >= 2 and not unseen:
            break
    assert not unseen
    assert lasting_contents(server) == lasting_contents(twin_in_step(server, twin))


def twin_in_step(server, twin):
    offset = server.info("replication")["master_repl_offset"]
    wait_until(lambda: twin.info("replication")["master_repl_offset"] >= offset)
    return twin
