"""The series that come from INFO, held to redis_exporter and to what the test did."""

import os
import re
import signal
import subprocess

import pytest

from agent_steps import answering_info, await_fresh_poll, await_saves, fake_server
from harness import ROOT, Error, wait_until
from harness.topologies import start_cluster, start_sentinels

pytestmark = [pytest.mark.slow, pytest.mark.probes]

ABOUT_THE_EXPORTER = re.compile(r"redis_(exporter_|target_scrape_|last_key_groups_)")


def redis_series(metrics):
    def key(name, labels):
        labels = {label: float(value) if label == "quantile" else value
                  for label, value in labels.items() if label != "target"}
        return name, tuple(sorted(labels.items()))

    return {key(name, labels): value for name, labels, value in metrics.samples
            if name.startswith("redis_") and not ABOUT_THE_EXPORTER.match(name)}


def types_of(metrics):
    return {name: kind for name, kind in re.findall(r"# TYPE (redis_\w+) (\w+)", metrics.text)
            if not ABOUT_THE_EXPORTER.match(name)}


def frozen(server):
    """Answers as `server` did when first asked each thing, so two readers can be told the same."""
    def encoded(reply):
        if isinstance(reply, list):
            return b"*%d\r\n" % len(reply) + b"".join(map(encoded, reply))
        if isinstance(reply, int):
            return b":%d\r\n" % reply
        if isinstance(reply, str):
            return (b"-" if isinstance(reply, Error) else b"+") + reply.encode() + b"\r\n"
        return b"$%d\r\n%s\r\n" % (len(reply), reply)

    answers = {tuple(question.split()[:2]): encoded(server.shared.reply(*question.split()))
               for question in
               (b"CONFIG GET *", b"SLOWLOG LEN", b"SLOWLOG GET 1", b"LATENCY LATEST")}
    for question in (b"CLUSTER INFO", b"SENTINEL MASTERS", b"SENTINEL SENTINELS cache",
                     b"SENTINEL SLAVES cache", b"SENTINEL REPLICAS cache",
                     b"SENTINEL CKQUORUM cache"):
        answers[tuple(question.split()[:2])] = encoded(server.shared.reply(*question.split()))
    otherwise = answering_info(server("INFO", "ALL"))
    return lambda command: (answers.get(tuple(word.upper() for word in command[:2]))
                            or otherwise(command))


def side_by_side(server, start_agent, exporter):
    """The redis_* series of the agent and of redis_exporter, after checking their types."""
    with fake_server(frozen(server)) as url:
        agent = start_agent(url, probes="off")
        await_fresh_poll(agent)
        ours, theirs = agent.metrics(), exporter(url)
    assert types_of(ours).items() <= types_of(theirs).items()
    expected = redis_series(theirs)
    started = "redis_start_time_seconds", ()
    expected[started] = pytest.approx(expected[started], abs=30)
    return redis_series(ours), expected


def test_redis_series_are_redis_exporters(start_either, start_agent, exporter):
    primary = start_either(appendonly="yes", latency_monitor_threshold=1, maxmemory="1gb",
                           repl_diskless_sync_delay=0)
    replica = start_either(replicaof=["127.0.0.1", primary.port])
    wait_until(lambda: replica.info()["master_link_status"] == "up")
    primary.shared.pipeline([("SET", "a", 1, "EX", 100), ("GET", "a"), ("GET", "b"),
                             ("LPUSH", "a", 1), ("DEBUG", "SLEEP", 0.02), ("WAIT", 1, 0)])
    for server in (primary, replica):
        ours, theirs = side_by_side(server, start_agent, exporter)
        assert len(theirs) > 120
        assert ours == theirs


@pytest.mark.slow
def test_cluster_series_are_redis_exporters(start_redis, start_agent, exporter):
    nodes = start_cluster(start_redis)
    nodes[2]("SET", "a", 1, "EX", 100)
    for node in nodes:
        ours, theirs = side_by_side(node, start_agent, exporter)
        assert ours == theirs and ours["redis_cluster_size", ()] == 3
    nodes[2].kill()
    agent = start_agent(nodes[0], probes="off")
    wait_until(lambda: agent.metrics()("cowbell_finding", check="cluster", severity="critical"))
    ours, theirs = side_by_side(nodes[0], start_agent, exporter)
    assert ours == theirs and ours["redis_cluster_state", ()] == 0


@pytest.mark.slow
def test_sentinel_series_are_redis_exporters(start_redis, start_agent, exporter, tmp_path):
    primary = start_redis(repl_diskless_sync_delay=0)
    start_redis(replicaof=["127.0.0.1", primary.port])
    wait_until(lambda: primary.info()["connected_slaves"])
    sentinel, *others = start_sentinels(start_redis, primary, tmp_path)
    agent = start_agent(sentinel, probes="off")
    wait_until(lambda: agent.metrics()("redis_sentinel_master_ok_sentinels") == 3)
    assert agent.metrics()("redis_sentinel_master_ok_slaves") == 1
    for _ in ("all well", "no quorum, and no primary"):
        ours, theirs = side_by_side(sentinel, start_agent, exporter)
        assert ours == theirs
        for server in (primary, *others):
            server.kill()
        wait_until(lambda: agent.metrics()("cowbell_finding", check="no_primary")
                   and agent.metrics()("redis_sentinel_master_ok_sentinels") == 1)
    assert agent.metrics()("cowbell_finding", check="quorum") == 1


def test_evictions_and_expiries(start_cowbell, start_agent):
    server = start_cowbell(maxmemory="8mb", maxmemory_policy="volatile-lru")
    agent = start_agent(server)
    server.shared.pipeline(("SET", f"brief:{n}", "x", "PX", 1) for n in range(500))
    wait_until(lambda: server("DBSIZE") == 0)
    server.shared.pipeline(("SET", f"kept:{n}", "x") for n in range(1000))
    server.shared.pipeline(("SET", n, "x" * 1000, "EX", 1000) for n in range(20_000))
    by_new_data = 21_000 - server("DBSIZE")
    server("CONFIG", "SET", "maxmemory", "4mb")
    wait_until(lambda: server.info()["used_memory"] < 4.2 * (1 << 20)
               and server.info()["current_eviction_exceeded_time"] == 0)
    # The agent reads the settings one poll after it sees that they were changed.
    metrics = wait_until(lambda: (now := agent.metrics())("redis_config_maxmemory") == 4 << 20
                         and now("redis_db_keys", db="db0") == server("DBSIZE") and now)
    keys = metrics("redis_db_keys", db="db0")
    evicted = 21_000 - keys

    assert metrics("cowbell_evicted_keys_total", cause="new_data") == pytest.approx(by_new_data,
                                                                                    rel=0.05)
    assert metrics("cowbell_evicted_keys_total", cause="lowered_limit") == pytest.approx(
        evicted - by_new_data, rel=0.05)
    assert sum(metrics.all("cowbell_evicted_keys_total")) == evicted
    assert metrics("redis_evicted_keys_total") == evicted
    assert metrics("cowbell_evicted_idle_seconds_count") == evicted
    assert metrics("cowbell_evicted_idle_seconds_bucket", le="600") == evicted
    assert 1000 < metrics("cowbell_evicted_bytes_total") / evicted < 1300
    assert 0 < metrics("cowbell_eviction_cpu_seconds_total") < 60
    assert metrics("cowbell_evictable_keys") == keys - 1000
    assert metrics("cowbell_evictable_keys_ratio") == pytest.approx((keys - 1000) / keys)
    assert 0.9 < metrics("cowbell_memory_used_ratio") < 1.05
    assert metrics("cowbell_expired_keys_total", path="active") == 500
    assert metrics("cowbell_expired_keys_total", path="lazy") == 0
    assert metrics("cowbell_overdue_keys") == metrics("cowbell_lazyfree_pending_bytes") == 0


def test_replica_lag_and_a_full_sync_loop(start_either, start_agent):
    primary = start_either(repl_diskless_sync_delay=0, repl_backlog_size="16kb")
    replica = start_either(replicaof=["127.0.0.1", primary.port])
    agent = start_agent(primary)

    def in_step():
        primary("SET", "mark", 1)
        return primary("WAIT", 1, 100) == 1

    wait_until(in_step)
    await_fresh_poll(agent)
    assert agent.metrics()("cowbell_full_sync_loop") == 0
    for _ in range(3):
        os.kill(replica.pid, signal.SIGSTOP)
        primary.shared.pipeline(("SET", "key", "x" * 1000) for _ in range(500))
        wait_until(lambda: (agent.metrics()("cowbell_replica_lag_bytes") or 0) > 500_000)
        primary("CLIENT", "KILL", "TYPE", "replica")
        primary.shared.pipeline(("SET", "key", "x" * 1000) for _ in range(500))
        os.kill(replica.pid, signal.SIGCONT)
        wait_until(in_step)
    metrics = wait_until(lambda: (now := agent.metrics())("cowbell_syncs_total", result="full") >= 4
                         and now("cowbell_saves_total", kind="sync", outcome="ok") >= 3 and now)
    assert metrics("cowbell_syncs_total", result="full") == 4
    assert metrics("cowbell_full_sync_loop") == 1
    assert metrics("cowbell_proposed_backlog_bytes") > 1_000_000
    assert "repl-backlog-size" in agent.tool("doctor").stdout


def test_the_catalogue_lists_what_is_served(start_cowbell, start_agent):
    server = start_cowbell(maxmemory="1gb", maxmemory_policy="allkeys-lru", appendonly="yes")
    server("SET", "key", "value")
    wait_until(lambda: server.shared.pipeline([("GET", "key")] * 500)
               and "forecast_miss_ratio" in server.info(), "a forecast of misses")
    agent = start_agent(server)
    server("BGSAVE")
    await_saves(agent, 1)
    text = agent.get("/metrics")
    served = set(re.findall(r"# TYPE (cowbell_\w+) (\w+)", text))
    catalogue = (ROOT / "docs/metrics.md").read_text()
    listed = set(re.findall(r"^\| `(cowbell_\w+)\S*` \| (\w+) \|", catalogue, re.M))
    assert served <= listed
    # The rest need a running save, replicas, a CPU limit, advice or a newer kernel.
    occasional = re.compile("progress_ratio|kept|link_stopped|replica|"
                            "proposed|throttled|finding|tun|size_mode|ampl")
    assert {name for name, _ in listed - served if not occasional.search(name)} == set()
    ours = "".join(line for line in text.splitlines(True) if "redis_" not in line)
    lint = subprocess.run(["promtool", "check", "metrics"], input=ours, text=True,
                          capture_output=True)
    assert lint.returncode == 0, lint.stderr
