"""Live servers, the agent, Prometheus and Alertmanager: what pages, and what the panels show.

The tests share one run, since Prometheus needs a history.
"""

import contextlib
import json
import math
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import ROOT, Server, binary, free_port, redis_binary, wait_until
from harness.agent import Agent
from harness.monitoring import monitor

pytestmark = [pytest.mark.slow, pytest.mark.probes,
              pytest.mark.xdist_group("monitoring")]


def write(server, prefix, count, *options):
    server.shared.pipeline(("SET", f"{prefix}:{n}", "x" * 500, *options) for n in range(count))


def wait_for_save(server):
    wait_until(lambda: not server.info("persistence")["rdb_bgsave_in_progress"], "the save")


def signal_a_save(server, number):
    """Starts a long save, sends its child the signal, and returns the child's pid."""
    write(server, "key", 100)
    server("CONFIG", "SET", "rdb-key-save-delay", 1_000_000)
    server("BGSAVE")
    child = server.child()
    os.kill(child, number)
    server("CONFIG", "SET", "rdb-key-save-delay", 0)
    return child


def crowd_out_evictable_keys(server):
    """One key in ten has no TTL. Stops before the first refusal."""
    for batch in range(10_000):
        assert set(server.shared.pipeline(
            ("SET", f"{batch}:{n}", "x" * 4000, *(["EX", 3600] if n else []))
            for n in range(10))) == {"OK"}
        counts = server.info("keyspace")["db0"]
        if counts["expires"] < 0.045 * counts["keys"]:
            return
    pytest.fail("the evictable share did not fall")


RIVAL = """
import os, time
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
print(flush=True)
for _ in range(40):
    time.sleep(0.001)
    end = time.monotonic() + 0.06
    while time.monotonic() < end:
        pass
"""


def stall_in_fork(server):
    """Has it copy half a gigabyte's page tables on a core that a real-time process mostly holds."""
    server("SETRANGE", "ballast", 500_000_000, "x")
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(server.pid, {cpu})
    for _ in range(5):
        with subprocess.Popen(["taskset", "-c", str(cpu), sys.executable, "-c", RIVAL],
                              stdout=subprocess.PIPE) as rival:
            assert rival.stdout.readline()
            server("BGSAVE")
            rival.kill()
        wait_for_save(server)
        if server.info("stats")["latest_fork_usec"] > 120_000:
            break
    else:
        pytest.fail("no fork was slow")
    # Quick forks follow, so that the latest one gives nothing away.
    server("FLUSHALL")
    server("BGSAVE")
    wait_for_save(server)


def use_normally(server):
    """Hits, misses, expiries, a few evictions, and a save with writes going on."""
    write(server, "brief", 20, "PX", 1)
    write(server, "lasting", 20, "EX", 3600)
    # Enough reads for a forecast of misses.
    server.shared.pipeline(("GET", f"old:{number}") for number in range(20_000))
    server("CONFIG", "SET", "rdb-key-save-delay", 100)
    server("BGSAVE")
    write(server, "more", 300)
    wait_for_save(server)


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
        crowded = start(maxmemory="8mb", maxmemory_policy="volatile-lru")
        hung, failed, frozen, gone = start(), start(), start(), start()
        node = start(redis_binary(), cluster_enabled="yes", cluster_port=free_port())
        node("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        config = tmp_path_factory.mktemp("sentinel") / "sentinel.conf"
        config.write_text(f"sentinel monitor cache 127.0.0.1 {node.port} 1\n")
        sentinel = start(redis_binary(), config=config, sentinel=[], enable_debug_command=None)
        servers = [full, replica, flooded, large, idle, crowded, hung, failed, frozen, gone, node,
                   sentinel]
        crowd_out_evictable_keys(crowded)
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

        received = monitoring.received
        for series in ("cowbell_fork_duration_seconds_count", "redis_evicted_keys_total"):
            wait_until(lambda: len(monitoring.now(series)) == len(servers), "the first scrape")

        # These take up to a minute to fire, so they come first.
        child = signal_a_save(hung, signal.SIGSTOP)
        signal_a_save(failed, signal.SIGKILL)
        os.kill(frozen.pid, signal.SIGSTOP)
        gone.kill()
        use_normally(full)
        idle.restart()
        wait_for_scrapes(3)
        stall_in_fork(large)
        write(flooded, "flood", 40_000)

        lasting = {("CowbellForkStall", large.url), ("CowbellEvictionStorm", flooded.url)}
        mended = {("CowbellNothingLeftToEvict", crowded.url), ("CowbellSaveHung", hung.url),
                  ("CowbellSaveFailed", failed.url), ("CowbellServerStalled", frozen.url),
                  ("CowbellServerDown", gone.url)}
        wait_until(lambda: received("firing") >= lasting | mended, "the alerts", 180)

        crowded("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        os.kill(child, signal.SIGCONT)
        failed("SAVE")
        os.kill(frozen.pid, signal.SIGCONT)
        gone.start()
        wait_until(lambda: received("resolved") >= mended, "the alerts to clear")
        yield SimpleNamespace(**locals())


def test_each_fault_pages_and_nothing_else_does(run):
    # On a busy machine another fork may really be slow. The agent's records would show it.
    slow = {("CowbellForkStall", record["target"]) for record in run.agent.api("saves")
            if record["fork_seconds"] > 0.1}
    stalled = Counter(record["target"] for record in run.agent.api("stalls"))
    slow |= {("CowbellStallsRecur", target) for target, count in stalled.items() if count >= 3}
    assert run.received("firing") - (slow - run.lasting) == run.lasting | run.mended
    for alert in run.monitoring.alerts:
        assert (alert["labels"]["severity"] == "critical") != (
            alert["labels"]["alertname"] == "CowbellStallsRecur")
        assert alert["labels"]["target"] in alert["annotations"]["summary"]


def test_rules_read_only_series_that_exist(run):
    rules = [rule for group in run.monitoring.api("rules", {})["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    selectors = {selector for rule in rules for selector in
                 re.findall(r"\b(?:cowbell|redis)[_:][\w:]+(?:\{[^}]*\})?", rule["query"])}
    # These need a discovered server or a kept snapshot, which other tests have.
    selectors = {selector.partition("{")[0] if re.search("origin=|unit!=", selector) else selector
                 for selector in selectors if "last_kept" not in selector}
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
        choices = [[server] for server in (run.full, run.replica, run.large, run.idle)]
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
