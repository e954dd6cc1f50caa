"""Real faults in replicas, a cluster and a Sentinel set, through Prometheus to a webhook."""

import os
import signal

import pytest

from harness import wait_until
from harness.monitoring import monitor
from harness.topologies import start_cluster, start_sentinels

pytestmark = [pytest.mark.slow, pytest.mark.probes]

SPEED = int(os.environ.get("COWBELL_ALERT_SPEED", 20))
PATIENCE = 60 + 700 / SPEED


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_each_alert_fires_on_its_fault_and_clears(
        start_redis, start_cowbell, start_agent, tmp_path):
    primary = start_redis(repl_diskless_sync_delay=0)
    replica = start_redis(replicaof=["127.0.0.1", primary.port], replica_priority=0)
    sentinel, *other_sentinels = start_sentinels(start_redis, primary, tmp_path)
    nodes = start_cluster(start_redis)
    source = start_redis(repl_diskless_sync_delay=0, databases=32)
    follower = start_cowbell(replicaof=["127.0.0.1", source.port])
    replaced = start_cowbell(save="3600 1")
    replaced("SET", "of another history", 1)
    crowded, full, slow, locked = (
        start_redis(repl_diskless_sync_delay=0) for _ in range(4))
    for each in (replica, follower):
        wait_until(lambda: each.info()["master_link_status"] == "up")
    config = tmp_path / "agent.toml"
    config.write_text("")
    watched = [replica, sentinel, nodes[0], follower, replaced, crowded, full, slow, locked]
    agent = start_agent(*watched, config=config)

    with monitor(int(agent.address.split(":")[1]), tmp_path, SPEED) as monitoring:
        wait_until(lambda: sum(monitoring.now("count_over_time(up[1h])")) >= 3, "three scrapes")
        # A scrape that takes over a second fails, and leaves no series until the next.
        wait_until(lambda: monitoring.now("redis_up") == [1] * len(watched), "every server")
        for server in (primary, *other_sentinels, nodes[1]):
            server.kill()
        source.client(db=31)("SET", "in a database that the follower lacks", 1)
        replaced("REPLICAOF", "127.0.0.1", full.port)
        crowded("CONFIG", "SET", "maxclients", 2)
        crowded.client(auth=False)
        full("CONFIG", "SET", "maxmemory", 1)
        assert full.shared.reply("SET", "key", 1).startswith("OOM")
        locked("CONFIG", "SET", "requirepass", "hunter2")
        locked("CLIENT", "KILL", "TYPE", "normal")
        config.write_text("lisen = 1")
        agent.process.send_signal(signal.SIGHUP)
        for count in range(1, 7):
            slow("DEBUG", "SLEEP", 0.25)
            wait_until(lambda: len(agent.api(f"stalls?target={slow.url}")) >= count)
        expected = {("Cowbell" + name, server and server.url) for name, server in [
            ("ReplicationLinkDown", replica), ("NoPrimary", sentinel),
            ("SentinelNoQuorum", sentinel), ("ClusterDown", nodes[0]),
            ("ReplicationStopped", follower), ("ConnectionsRejected", crowded),
            ("OomReplies", full), ("StallsRecur", slow), ("ServerUnreadable", locked),
            ("SnapshotKept", replaced), ("ReloadFailed", None)]}

        def await_all(status):
            try:
                wait_until(lambda: monitoring.received(status) >= expected, timeout=PATIENCE)
            except TimeoutError:
                pytest.fail(f"never {status}: {expected - monitoring.received(status)}")

        await_all("firing")
        for server in (primary, *other_sentinels, nodes[1]):
            server.start()
        source("FLUSHALL")
        follower("REPLICAOF", "127.0.0.1", source.port)
        locked("CONFIG", "SET", "requirepass", "")
        for kept in replaced.dir.glob("kept-*"):
            kept.unlink()
        assert replaced("SNAPSHOT", "LIST") == []
        config.write_text("")
        agent.process.send_signal(signal.SIGHUP)
        await_all("resolved")
