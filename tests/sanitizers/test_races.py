"""Every thread of both daemons at work together. Needs the `tsan` preset."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from bench.load import GET, SET, Load, fill
from harness import Client, binary, wait_until
from harness.random_commands import random_writes
from harness.replication import PROMPT, assert_in_step, follow

KEYS = 10_000
LAZY = {f"lazyfree_lazy_{cause}": "yes" for cause in ("eviction", "expire", "user_del")}


def scrape_until(done, agent):
    while not done.wait(0.2):
        agent.metrics()
        for name in ("saves", "stalls", "tune"):
            agent.api(name)


def connect_until(done, server):
    """Clients that come and go: after a reply, with one unread, and while blocked."""
    while not done.wait(0.01):
        for command in ("PING",), ("KEYS", "large:*"), ("BLPOP", "nothing", 0):
            with Client.connect(server.port) as client:
                client("PING")
                client.send(*command)


def wait_for_rest(server):
    busy = ("rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled",
            "huge_pages_rebuilding", "lazyfree_pending_objects")
    wait_until(lambda: not any(map(server.info("all").__getitem__, busy)), "the workers to finish")


def churn(server, fsync, fork, seed):
    server("CONFIG", "SET", "appendfsync", fsync)
    server(fork)
    server.client().pipeline(random_writes(seed, 500))
    members = [f"member{number}" for number in range(1000)]
    server("SADD", "large:set", *members)
    server("HSET", "large:hash", *(word for member in members for word in (member, "x" * 100)))
    server("ZADD", "large:sorted", *(word for pair in enumerate(members) for word in pair))
    server("RPUSH", "large:list", *["x" * 5000] * 200)
    server("PEXPIRE", "large:hash", 1)
    server("DEL", "large:set", "large:sorted", "large:list")
    wait_for_rest(server)


def test_a_race_is_reported(sanitizer_reports):
    for program in "cowbell-server", "cowbell-agent":
        assert b"__tsan_write8" in binary(program).read_bytes()
    assert "data race" in sanitizer_reports.provoke("race")


def test_all_the_threads_work_at_once(start_cowbell, reference, start_agent):
    primary = start_cowbell(appendonly="yes", maxmemory_policy="allkeys-lru", **PROMPT, **LAZY)
    replica = start_cowbell(appendonly="yes")
    reference("DEBUG", "POPULATE", KEYS, "key", 1000)
    agent = start_agent(primary, reference, tune="apply", tune_allow="collapse")
    done = Event()
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(scrape_until, done, agent) for _ in range(2)]
        others.append(pool.submit(connect_until, done, primary))
        try:
            fill(primary, KEYS, value_bytes=4000)
            follow(replica, primary)
            wait_for_rest(primary)
            with Load(primary, SET, GET, keys=KEYS, value_bytes=1000, rate=1000,
                      pipeline=16) as load:
                reference("BGSAVE")
                churn(primary, "always", "BGSAVE", seed=1)
                churn(primary, "everysec", "BGREWRITEAOF", seed=2)
                primary("CONFIG", "SET", "maxmemory", "20mb")
                wait_until(lambda: primary.info("stats")["evicted_keys"], "evictions")
                primary("FLUSHALL", "ASYNC")
                primary("CONFIG", "SET", "maxmemory", 0, "appendonly", "no")
                primary("CONFIG", "SET", "appendonly", "yes")
                wait_for_rest(primary)
                reference.restart()
                churn(primary, "no", "BGSAVE", seed=3)
                load.stop()
        finally:
            done.set()
    for other in others:
        other.result()

    assert primary.info("memory")["lazyfreed_objects"] > 0
    assert_in_step(replica, primary)
    for process in agent, replica, primary:
        assert process.stop() == 0
