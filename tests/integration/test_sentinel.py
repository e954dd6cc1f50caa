"""Failover by Debian's redis-sentinel."""

import shutil

import pytest
import redis.sentinel

from harness import contents, wait_until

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


def knows_everyone(sentinel):
    linked = [peer for peer in peers(sentinel, "REPLICAS")
              if peer[b"master-link-status"] == b"ok" and peer[b"flags"] == b"slave"]
    return len(linked) == 2 and len(peers(sentinel, "SENTINELS")) == 2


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
