"""Failover, moves and crashes under Debian's redis-sentinel."""

import json
import shutil
import subprocess
import threading
import time

import pytest
import redis.sentinel

from harness import binary, contents, redis_binary, wait_until
from harness.replication import PROMPT, catch_up, follow, syncs

pytestmark = pytest.mark.slow

GROUP = "cache"


@pytest.fixture
def start_sentinel(start_server, tmp_path_factory):
    def start(primary):
        config = tmp_path_factory.mktemp("sentinel") / "sentinel.conf"
        config.write_text(f"sentinel monitor {GROUP} 127.0.0.1 {primary.port} 2\n"
                          f"sentinel down-after-milliseconds {GROUP} 3000\n"
                          f"sentinel failover-timeout {GROUP} 10000\n")
        return start_server(shutil.which("redis-sentinel"), config=config)
    return start


def peers(sentinel, kind):
    replies = sentinel("SENTINEL", kind, GROUP)
    return [dict(zip(reply[::2], reply[1::2])) for reply in replies]


def primary_of(sentinel):
    return int(sentinel("SENTINEL", "GET-MASTER-ADDR-BY-NAME", GROUP)[1])


def knows_everyone(sentinel, replicas=2):
    linked = [peer for peer in peers(sentinel, "REPLICAS")
              if peer[b"master-link-status"] == b"ok" and peer[b"flags"] == b"slave"]
    return len(linked) == replicas and len(peers(sentinel, "SENTINELS")) == 2


def follows(replica, primary):
    info = replica.info("replication")
    return info.get("master_port") == primary.port and info["master_link_status"] == "up"


def unless_disconnected(call):
    try:
        return call()
    except (ConnectionError, redis.ConnectionError, redis.TimeoutError):
        return None


def test_failover_keeps_the_data_and_the_old_primary_rejoins(start_cowbell, start_sentinel,
                                                             tmp_path):
    def start(name, text):
        # Sentinel makes each change of role last with CONFIG REWRITE.
        config = tmp_path / f"{name}.conf"
        config.write_text("repl-diskless-sync-delay 0\n" + text)
        return start_cowbell(config=config), config

    old, _ = start("old", "")
    configs = dict(start(name, f"replicaof 127.0.0.1 {old.port}\n") for name in "ab")
    replicas = list(configs)
    wait_until(lambda: all(follows(replica, old) for replica in replicas), "the first syncs")
    sentinels = [start_sentinel(old) for _ in range(3)]
    wait_until(lambda: all(map(knows_everyone, sentinels)), "the sentinels to meet")

    finder = redis.sentinel.Sentinel([("127.0.0.1", s.port) for s in sentinels], socket_timeout=30)
    client = finder.master_for(GROUP)
    for number in range(200):
        client.set(f"before:{number}", number, ex=3600)
    client.rpush("list", "before")
    assert client.wait(2, 20_000) == 2

    old.kill()
    wait_until(lambda: unless_disconnected(lambda: client.set("after", 1)), "a new primary", 120)
    assert client.rpush("list", "after") == 2
    assert client.mget(f"before:{n}" for n in range(200)) == [b"%d" % n for n in range(200)]

    _, port = finder.discover_master(GROUP)
    new, other = sorted(replicas, key=lambda replica: replica.port != port)
    assert new.port == port

    # It comes back empty and as a primary. Sentinel drops a server's clients when it changes its
    # role, so each look takes a new connection.
    old.start()

    def has_caught_up(server):
        with server.client() as fresh:
            info = fresh.info("replication")
            return (info.get("master_port") == new.port and info["master_link_status"] == "up"
                    and fresh("LLEN", "list") == 2)

    for server in (other, old):
        wait_until(lambda: unless_disconnected(lambda: has_caught_up(server)), "a replica", 120)
        assert contents(server) == contents(new)
    assert len(contents(new)) == 202
    assert "replicaof" not in configs[new].read_text()
    assert f"replicaof 127.0.0.1 {new.port}" in configs[other].read_text()
    assert finder.slave_for(GROUP).get("after") == b"1"


class Counter(threading.Thread):
    """Increments a key through Sentinel, as an application would, until it is told to stop."""

    def __init__(self, sentinels, replicas_to_wait_for=0):
        super().__init__(daemon=True)
        self._finder = redis.sentinel.Sentinel([("127.0.0.1", s.port) for s in sentinels])
        self._wanted = replicas_to_wait_for
        self._stopping = threading.Event()
        self.acknowledged = []
        self.longest_pause = 0

    def run(self):
        link, latest = None, time.monotonic()
        while not self._stopping.is_set():
            try:
                link = link or redis.Redis(*self._finder.discover_master(GROUP), socket_timeout=60)
                commands = link.pipeline(transaction=False).incr("counter")
                value, reached = commands.wait(self._wanted, 1000).execute()
            except redis.RedisError:
                link = None
                self._stopping.wait(0.02)
                continue
            if reached >= self._wanted:
                self.acknowledged.append(value)
                self.longest_pause = max(self.longest_pause, time.monotonic() - latest)
                latest = time.monotonic()
            self._stopping.wait(0.002)

    def go_on(self):
        count = len(self.acknowledged)
        wait_until(lambda: len(self.acknowledged) > count + 50, "writes to go on", 150)

    def assert_nothing_was_lost(self):
        self.go_on()
        self._stopping.set()
        self.join()
        print(f"{len(self.acknowledged)} increments; longest pause {self.longest_pause:.2f} s")
        assert self.acknowledged == sorted(set(self.acknowledged))


@pytest.fixture
def start_group(start_server, start_sentinel, tmp_path):
    """A primary and its replica, of these programs, and three Sentinels that know them."""
    def start(*programs):
        servers = []
        for program in programs:
            config = tmp_path / f"{len(servers)}.conf"
            config.write_text("repl-diskless-sync-delay 0\n" + "".join(
                f"replicaof 127.0.0.1 {first.port}\n" for first in servers[:1]))
            servers.append(start_server(program, config=config, save="3600 1"))
        wait_until(lambda: follows(*servers[::-1]), "the first sync")
        sentinels = [start_sentinel(servers[0]) for _ in range(3)]
        wait_until(lambda: all(knows_everyone(one, 1) for one in sentinels), "them to meet")
        return *servers, sentinels
    return start


def move(old, new, *options):
    return subprocess.run([binary("cowbell"), "move", "--json", "--from", old.url, "--to", new.url,
                           *options], capture_output=True, text=True)


def test_moving_in_and_back_under_sentinel_loses_no_increment(start_group):
    old, new, sentinels = start_group(redis_binary(), binary())
    counter = Counter(sentinels)
    counter.start()
    for source, target in ((old, new), (new, old)):
        def is_ready():
            with target.client() as fresh:
                return follows(fresh, source) and all(
                    primary_of(sentinel) == source.port for sentinel in sentinels)

        wait_until(lambda: unless_disconnected(is_ready), "everyone to know the roles")
        counter.go_on()
        moved = move(source, target, "--sentinel", sentinels[0].url, "--group", GROUP)
        assert (moved.returncode, moved.stderr) == (0, "")
        assert json.loads(moved.stdout)["primary"] == target.url
        assert target.client()("CONFIG", "GET", "replica-priority")[1] == b"100"
    counter.assert_nothing_was_lost()
    assert int(old.client()("GET", "counter")) >= counter.acknowledged[-1]


def test_a_move_without_sentinel_and_one_that_is_refused(start_redis, start_cowbell):
    old, new = start_redis(**PROMPT), start_cowbell(**PROMPT)
    assert "is not a replica of" in move(old, new).stderr
    follow(new, old)
    new("CLIENT", "PAUSE", 600_000, "WRITE")
    old("SET", "key", 1)
    assert "The roles are as they were" in move(old, new, "--catch-up-ms", "50").stderr
    assert old("INCR", "key") == 2

    new("CLIENT", "UNPAUSE")
    assert move(old, new, "--catch-up-ms", "60000").returncode == 0
    assert new("INCR", "key") == 3
    catch_up(old, new)
    assert (old("GET", "key"), syncs(new)) == (b"3", (0, 1))


def test_a_move_fails_if_the_old_primary_cannot_follow(start_cowbell):
    old, new = start_cowbell(**PROMPT), start_cowbell(**PROMPT)
    follow(new, old)
    new("ACL", "SETUSER", "default", "-psync")
    moved = move(old, new, "--catch-up-ms", "60000")
    assert moved.returncode == 3
    assert "is the primary, but" in moved.stderr and "NOPERM" in moved.stderr


@pytest.mark.parametrize("replica_program", [binary(), redis_binary()], ids=["cowbell", "redis"])
def test_a_primary_that_restarts_at_once_loses_nothing_that_wait_confirmed(start_group,
                                                                           replica_program):
    primary, _, sentinels = start_group(binary(), replica_program)
    counter = Counter(sentinels, replicas_to_wait_for=1)
    counter.start()
    counter.go_on()
    primary("SAVE")
    counter.go_on()
    primary.kill()
    primary.start(wait=False)
    counter.assert_nothing_was_lost()
