"""Memory stays in proportion to the data, around saves and after them, by the kernel's figures."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import binary, wait_until
from harness.persistence import YEAR_2100_MS, wait_for_children

pytestmark = [pytest.mark.slow, pytest.mark.probes]

MB = 1 << 20
KEYS, SIZE = 15_000, 4096


def anonymous(*pids):
    """Pages that several share count once."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.search(r"Pss_Anon: +(\d+)", text)[1]) for text in texts) * 1024


def resident(pid):
    """Pages that a child shares count in full."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def run_all(server, commands):
    replies = server.shared.pipeline(commands)
    assert not [reply for reply in replies if str(reply).startswith(("ERR", "OOM"))][:1]


def start_stopped_save(server):
    """The child has written at most one key, so it holds all the data."""
    server("CONFIG", "SET", "rdb-key-save-delay", 600_000_000)
    server("BGSAVE")
    return server.child()


def strings(size=SIZE):
    return (("SET", key, b"x" * size) for key in range(KEYS))


def queue():
    return (("RPUSH", "queue", b"x" * SIZE) for _ in range(KEYS))


REPLACEMENTS = {
    "in order": (strings, strings),
    "flush and reload": (strings, lambda: [("FLUSHDB",), *strings()]),
    "queue": (queue, lambda: (each for push in queue() for each in (push, ("LPOP", "queue")))),
}


@pytest.mark.parametrize("shape", REPLACEMENTS)
def test_info_counts_pages_that_the_server_has_replaced(cowbell, shape):
    fill, replace = REPLACEMENTS[shape]
    run_all(cowbell, fill())
    before = anonymous(cowbell.pid)
    child = start_stopped_save(cowbell)
    run_all(cowbell, replace())

    def agrees():
        real = anonymous(cowbell.pid, child) - before
        reported = cowbell.info("persistence")["current_cow_size"]
        return real > KEYS * SIZE * 0.9 and reported == pytest.approx(real, rel=0.1)

    wait_until(agrees, "INFO to agree with the kernel", timeout=20)


@pytest.mark.parametrize("probes", ["auto", "off"])
@pytest.mark.parametrize("shape", REPLACEMENTS)
def test_the_agent_counts_them_too(either, start_agent, shape, probes):
    fill, replace = REPLACEMENTS[shape]
    run_all(either, fill())
    agent = start_agent(either, probes=probes)
    before = anonymous(either.pid)
    child = start_stopped_save(either)
    run_all(either, replace())

    def agrees():
        real = anonymous(either.pid, child) - before
        save = agent.api("targets")[0].get("running_save") or {}
        return save.get("extra_memory_bytes", 0) >= real - 8 * MB and real

    real = wait_until(agrees, "the agent to see it all", timeout=20)
    os.kill(child, signal.SIGKILL)
    save, = wait_until(lambda: agent.api("saves"))
    # The peak may have come before the last reading here, though not above a whole second copy.
    assert real - 8 * MB <= save["extra_memory_bytes"] <= max(real, before) + 8 * MB


SMALL_CHANGES = {
    "EXPIRE": (strings, lambda key: [("EXPIRE", key, 1000), ("PERSIST", key)]),
    "RENAME": (strings, lambda key: [("RENAME", key, f"new{key}"), ("MOVE", f"new{key}", 1)]),
    "GET": (strings, lambda key: [("TOUCH", key)]),
    "hash": (lambda: (("HSET", key, *[word for field in range(60) for word in (field, "x" * 64)])
                      for key in range(KEYS)), lambda key: [("EXPIRE", key, 1000)]),
    "HEXPIRE": (lambda: (("HSET", "hash", key, b"x" * SIZE) for key in range(KEYS)),
                lambda key: [("HEXPIRE", "hash", 1000, "FIELDS", 1, key)]),
}


@pytest.mark.parametrize("case", SMALL_CHANGES)
def test_a_change_that_leaves_the_value_alone_does_not_copy_it(start_cowbell, case):
    fill, change = SMALL_CHANGES[case]
    server = start_cowbell(maxmemory_policy="allkeys-lfu")
    run_all(server, fill())
    before = anonymous(server.pid)
    child = start_stopped_save(server)
    run_all(server, (command for key in range(KEYS) for command in change(key)))
    assert anonymous(server.pid, child) - before < KEYS * SIZE / 10


def test_reads_during_a_save_show_in_a_keys_frequency(start_cowbell):
    server = start_cowbell(maxmemory_policy="allkeys-lfu", lfu_log_factor=0, lfu_decay_time=0)
    server("MSET", "read", 1, "other", 1)
    start_stopped_save(server)
    run_all(server, [("GET", "read")] * 20)
    assert server("OBJECT", "FREQ", "read") == 25


@pytest.mark.slow
@pytest.mark.parametrize("write", [("SET",), ("HSET", "hash")], ids=["strings", "one hash"])
def test_saves_without_a_pause_do_not_make_the_heap_grow(start_cowbell, write):
    keys, value = 50_000, b"x" * 1000
    server = start_cowbell(rdbcompression="no", hz=100)
    run_all(server, ((*write, key, value) for key in range(keys)))
    server("CONFIG", "SET", "rdb-key-save-delay", -20 if server("DBSIZE") > 1 else 200_000)
    start = resident(server.pid)
    chance = random.Random(1)

    def forks():
        # Each waits for the other's child, so no tick finds the server without one. A client that
        # only repeats BGSAVE leaves gaps in which any server can tidy up.
        server.shared.pipeline([("BGSAVE", "SCHEDULE"), ("BGREWRITEAOF",)])
        return server.info("stats")["total_forks"]

    for _ in range(15):
        writes = [(*write, int(keys * chance.random() ** 2), value) for _ in range(6000)]
        before = forks()
        run_all(server, writes)
        give_up = time.monotonic() + 30
        while forks() == before or resident(server.pid) > 1.8 * start:
            assert time.monotonic() < give_up
            time.sleep(0.005)


def pending_stream(key):
    return [("XADD", key, "1-1", "a", 1), ("XGROUP", "CREATE", key, "g" * 90, 0),
            ("XREADGROUP", "GROUP", "g" * 90, "c" * 200, "STREAMS", key, ">")]


# Each has an inner part of the filler's size, which therefore lies among the filler.
SURVIVORS = {
    "stream": pending_stream,
    "released entry": lambda key: [*pending_stream(key),
                                   ("XNACK", key, "g" * 90, "FAIL", "IDS", 1, "1-1")],
    "idempotent stream": lambda key: [("XADD", key, "IDMP", "p" * 200, "m" * 200, "*", "a", 1)],
    "hash": lambda key: [("HSET", key, "a", b"x" * 195, "b", b"x" * 600),
                         ("HPEXPIREAT", key, YEAR_2100_MS, "FIELDS", 1, "a")],
    "small hash": lambda key: [("HSET", key, "a", b"x" * 60, "b", b"x" * 60, "c", b"x" * 40),
                               ("HPEXPIREAT", key, YEAR_2100_MS, "FIELDS", 1, "a")],
    "set": lambda key: [("SADD", key, b"x" * 200)],
    "sorted set": lambda key: [("ZADD", key, 1, b"x" * 195)],
    "list": lambda key: [("RPUSH", key, b"x" * 9000, b"x" * 200)],
    "long string": lambda key: [("SETRANGE", key, 2_200_000 if key.endswith("0") else 0, "x")],
}


@pytest.mark.parametrize("kind", SURVIVORS)
def test_memory_follows_the_data_down(cowbell, kind):
    empty = anonymous(cowbell.pid)
    for batch in range(40):
        cowbell("SELECT", 1)
        cowbell("DEBUG", "POPULATE", 1500, f"filler{batch:02}", 180 if batch % 2 else 2400)
        cowbell("SELECT", 0)
        run_all(cowbell, SURVIVORS[kind](f"kept{batch}"))
    digest = cowbell("DEBUG", "DIGEST-VALUE", *(f"kept{batch}" for batch in range(40)))
    cowbell.client(db=1)("FLUSHDB", "SYNC")
    wait_until(lambda: anonymous(cowbell.pid) - empty < cowbell.info()["used_memory"] + 10 * MB,
               "the memory to come back", timeout=20)
    assert cowbell("DEBUG", "DIGEST-VALUE", *(f"kept{batch}" for batch in range(40))) == digest


def test_a_ttl_on_a_field_leaves_a_small_hash_small(cowbell):
    keys = 20_000
    run_all(cowbell, (("HSET", key, "field", "value") for key in range(keys)))
    before = cowbell.info("memory")["used_memory"]
    run_all(cowbell, (("HEXPIRE", key, 1000, "FIELDS", 1, "field") for key in range(keys)))
    assert cowbell.info("memory")["used_memory"] - before < 40 * keys


def test_it_works_within_a_limit_on_addresses_even_where_a_save_would_double_it(start_cowbell):
    server = start_cowbell(prefix=["prlimit", f"--as={210 * MB}"], io_threads=1)
    run_all(server, strings(5000))
    child = start_stopped_save(server)
    run_all(server, strings(5001))
    os.kill(child, signal.SIGKILL)
    wait_for_children(server)
    server("CONFIG", "SET", "rdb-key-save-delay", 0)
    server("BGSAVE")
    assert wait_for_children(server)["rdb_last_bgsave_status"] == "ok"
    assert server.restart()("STRLEN", KEYS - 1) == 5001

    refused = subprocess.run(["prlimit", f"--as={64 * MB}", binary(), "--port", "0"], text=True,
                             capture_output=True, cwd=server.dir)
    assert refused.returncode == 1
    assert re.search(r"ulimit -v is 65536 kB, and an empty server needs \d+ kB", refused.stderr)
