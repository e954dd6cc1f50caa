"""Sharding by Debian's nutcracker (twemproxy), with one agent for all the shards."""

import subprocess

import pytest

from harness import Client, free_port, wait_until

KEYS = [f"user:{number}:profile".encode() for number in range(3000)]


@pytest.fixture
def shards(start_cowbell):
    return [start_cowbell() for _ in range(3)]


@pytest.fixture
def proxy(shards, tmp_path):
    port = free_port()
    config = tmp_path / "nutcracker.yml"
    config.write_text(
        f"cache:\n  listen: 127.0.0.1:{port}\n  redis: true\n  hash: murmur\n"
        "  distribution: ketama\n  servers:\n"
        + "".join(f"    - 127.0.0.1:{shard.port}:1 shard{n}\n" for n, shard in enumerate(shards)))

    def connect():
        try:
            return Client.connect(port)
        except ConnectionError:
            return None

    with subprocess.Popen(["/usr/sbin/nutcracker", "--conf-file", config, "--stats-addr",
                           "127.0.0.1", "--stats-port", str(free_port()),
                           "--output", tmp_path / "nutcracker.log"]) as process:
        try:
            with wait_until(connect, "nutcracker to start") as client:
                yield client
        finally:
            process.kill()


def test_a_load_is_spread_and_one_agent_reports_on_every_shard(shards, proxy, start_agent):
    agent = start_agent(*shards)
    assert set(proxy.pipeline(("SET", key, key[::-1], "EX", 3600) for key in KEYS)) == {"OK"}
    # The proxy splits these among the shards, and joins the replies.
    assert proxy("MGET", *KEYS, "missing") == [key[::-1] for key in KEYS] + [None]
    assert proxy("DEL", *KEYS[:300]) == 300

    held = [shard("KEYS", "*") for shard in shards]
    assert sorted(sum(held, [])) == sorted(KEYS[300:])
    assert min(map(len, held)) > 600

    for shard, keys in zip(shards, held):
        def reported():
            metrics = agent.metrics()
            return (metrics("redis_db_keys", target=shard.url, db="db0"),
                    metrics("redis_keyspace_hits_total", target=shard.url))

        # Both at once, since the shard also held that many keys while it was being filled.
        expected = len(keys), shard.info("stats")["keyspace_hits"]
        wait_until(lambda: reported() == expected, f"the keys and hits of {shard.url}")

    shards[1]("BGSAVE")
    wait_until(lambda: agent.api("saves"), "the save's record")
    metrics = agent.metrics()
    assert [metrics("cowbell_saves_total", target=shard.url, kind="rdb", outcome="ok")
            for shard in shards] == [0, 1, 0]
    assert metrics.all("redis_up") == [1, 1, 1]
