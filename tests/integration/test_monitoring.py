"""Live servers, the agent, Prometheus and Alertmanager: what pages, and what the panels show.

The tests share one run, since Prometheus needs a history.
"""

import contextlib
import json
import math
import os
import re
import subprocess
from types import SimpleNamespace

import pytest

from harness import ROOT, Server, binary, redis_binary, wait_until
from harness.agent import Agent
from harness.monitoring import monitor

pytestmark = [pytest.mark.skipif(os.geteuid() != 0, reason="the probes need root"),
              pytest.mark.xdist_group("monitoring")]


def write(server, prefix, count, *options):
    server.shared.pipeline(("SET", f"{prefix}:{n}", "x" * 500, *options) for n in range(count))


def save(server):
    server("BGSAVE")
    wait_until(lambda: not server.info("persistence")["rdb_bgsave_in_progress"], "the save")


@contextlib.contextmanager
def rivals_for_cpu(cpu, count):
    loop = ["taskset", "-c", str(cpu), "timeout", "--foreground", "60", "yes"]
    rivals = [subprocess.Popen(loop, stdout=subprocess.DEVNULL, start_new_session=True)
              for _ in range(count)]
    try:
        yield
    finally:
        for rival in rivals:
            rival.terminate()
            rival.wait()


def stall_in_fork(server):
    """Has it copy half a gigabyte's page tables on a busy core, until its own clock says 150 ms."""
    server("SETRANGE", "ballast", 500_000_000, "x")
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(server.pid, {cpu})
    for count in (2, 4, 8, 16, 32):
        with rivals_for_cpu(cpu, count):
            os.setpriority(os.PRIO_PROCESS, server.pid, 10)
            server("BGSAVE")
            os.setpriority(os.PRIO_PROCESS, server.pid, 0)
        wait_until(lambda: not server.info("persistence")["rdb_bgsave_in_progress"], "the save")
        if server.info("stats")["latest_fork_usec"] > 150_000:
            break
    else:
        pytest.fail("no fork was slow")
    # Quick forks follow, so that the latest one gives nothing away.
    server("FLUSHALL")
    save(server)


def use_normally(server):
    """Hits, misses, expiries, a few evictions, and a save with writes going on."""
    write(server, "brief", 20, "PX", 1)
    write(server, "lasting", 20, "EX", 3600)
    server("MGET", "lasting:19", "missing")
    server("CONFIG", "SET", "rdb-key-save-delay", 100)
    server("BGSAVE")
    write(server, "more", 300)
    wait_until(lambda: not server.info("persistence")["rdb_bgsave_in_progress"], "the save")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        def start(program=binary(), **directives):
            return stack.enter_context(Server(program, **directives))

        cache = {"maxmemory": "8mb", "maxmemory_policy": "allkeys-lru"}
        full = start(**cache, appendonly="yes", repl_diskless_sync_delay=0, save="3600 1")
        replica = start(replicaof=["127.0.0.1", full.port])
        flooded = start(**cache)
        large = start(huge_pages="no")
        idle = start(redis_binary())
        servers = [full, replica, flooded, large, idle]
        wait_until(lambda: replica.info()["master_link_status"] == "up", "the replica")
        for server in (full, flooded):
            write(server, "old", 20_000)
            assert server.info()["evicted_keys"] > 0

        agent = stack.enter_context(Agent(*(server.url for server in servers)))
        monitoring = stack.enter_context(
            monitor(int(agent.address.split(":")[1]), tmp_path_factory.mktemp("monitoring")))

        def wait_for_scrapes(count):
            def seen():
                return sum(monitoring.now("count_over_time(up[1h])"))
            goal = seen() + count
            wait_until(lambda: seen() >= goal, "scrapes")

        wait_until(lambda: len(monitoring.now("cowbell_fork_duration_seconds_count")) == 5
                   and len(monitoring.now("redis_evicted_keys_total")) == 5, "the first scrape")
        use_normally(full)
        idle.restart()
        wait_for_scrapes(3)
        alerts_while_healthy = list(monitoring.alerts)

        stall_in_fork(large)
        write(flooded, "flood", 40_000)
        wait_until(lambda: len({alert["labels"]["alertname"] for alert in monitoring.alerts}) >= 2,
                   "two alerts at the webhook")
        wait_for_scrapes(2)
        yield SimpleNamespace(**locals())


def test_a_fork_stall_and_an_eviction_storm_page_and_nothing_else_does(run):
    received = {(alert["labels"]["alertname"], alert["labels"]["target"]): alert
                for alert in run.monitoring.alerts}
    expected = {("CowbellForkStall", run.large.url), ("CowbellEvictionStorm", run.flooded.url)}
    # On a busy machine another fork may really be slow. The agent's records would show it.
    slow = {("CowbellForkStall", record["target"]) for record in run.agent.api("saves")
            if record["fork_seconds"] > 0.1}
    assert expected <= set(received) <= expected | slow
    assert all(alert["labels"]["alertname"] == "CowbellForkStall"
               for alert in run.alerts_while_healthy)
    for (_, target), alert in received.items():
        assert alert["status"] == "firing" and alert["labels"]["severity"] == "critical"
        assert target in alert["annotations"]["summary"]


def test_rules_read_only_series_that_exist(run):
    rules = [rule for group in run.monitoring.api("rules", {})["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    selectors = {selector for rule in rules for selector in
                 re.findall(r"\b(?:cowbell|redis)[_:][\w:]+(?:\{[^}]*\})?", rule["query"])}
    assert [selector for selector in selectors if not run.monitoring.history(selector)] == []


def filled_in(query, run, servers):
    values = {"$instance": run.agent.address, "$target": "|".join(s.url for s in servers),
              "$__rate_interval": "10s", "$__interval_ms": "1000"}
    for variable, value in values.items():
        query = query.replace(variable, value)
    assert "$" not in query
    return query


def test_every_panel_has_finite_data(run):
    empty, infinite = [], []
    paths = list((ROOT / "dashboards/grafana").iterdir())
    assert len(paths) == 4
    for path in paths:
        dashboard = json.loads(path.read_text())
        queries = [mark["expr"] for mark in dashboard["annotations"]["list"]]
        queries += [target["expr"] for panel in dashboard["panels"]
                    for target in panel.get("targets", [])]
        choices = [[server] for server in run.servers]
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f'count by ({label}) ({series}) unless on ({label}) vector(1)')
            if variable["multi"]:
                choices = [run.servers]
        for query in queries:
            values = [value for servers in choices
                      for value in run.monitoring.history(filled_in(query, run, servers))]
            if not values:
                empty.append(query)
            if not all(map(math.isfinite, values)):
                infinite.append(query)
    assert (empty, infinite) == ([], [])
