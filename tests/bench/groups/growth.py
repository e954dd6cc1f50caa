"""Ten times the keys, and two hundred times the connections."""

import time

from bench.groups.throughput import KEYS, saturate
from bench.load import GET, Load, expect_keys, fill, prober
from bench.machine import resident_bytes
from bench.rows import Row, ratio
from bench.run import Group, Run, turns

CONNECTIONS = 10_000

WAIT = Row("growth.wait", "Longest client wait from 0 to 20 M keys (ms)", ratio("≤", 1))
KEY_BYTES = Row("growth.key-bytes", "20 M keys: resident bytes per key")
KEY_COST = Row("growth.key-cost", "20 M keys: CPU per GET at pipeline 16 (µs)")
CLIENT_BYTES = Row("growth.client-bytes", "10,000 connections: resident bytes for each")
CLIENT_COST = Row("growth.client-cost", "10,000 connections: CPU per GET, no pipeline (µs)")


def _measure_keys(run: Run) -> None:
    keys = run.count(KEYS * 10)
    with run.servers() as servers:
        for name, server in turns(servers):
            with prober(server) as client:
                fill(server, keys)
                run.record(WAIT, name, client.stop().longest_wait_ms)
            expect_keys(server, keys)
            run.record(KEY_BYTES, name, resident_bytes(server.pid) / keys)
        for round_ in run.rounds:
            for name, server in turns(servers, round_):
                lap = saturate(run, server, GET, keys=keys, pipeline=16, seed=round_)
                run.record(KEY_COST, name, 1000 / lap.thousands_per_cpu_second)


def _measure_connections(run: Run) -> None:
    keys, connections = run.count(KEYS // 10), run.count(CONNECTIONS)
    with run.servers(maxclients=connections + 100) as servers:
        for name, server in turns(servers):
            fill(server, keys)
            before = resident_bytes(server.pid)
            with Load(server, GET, keys=keys, connections=connections) as load:
                time.sleep(run.seconds(0.5))
                load.lap()
                for _ in run.rounds:
                    time.sleep(run.seconds(1))
                    if (lap := load.lap()).requests:
                        run.record(CLIENT_COST, name, 1000 / lap.thousands_per_cpu_second)
                run.record(CLIENT_BYTES, name, (resident_bytes(server.pid) - before) / connections)


def measure(run: Run) -> None:
    if run.wants(WAIT, KEY_BYTES, KEY_COST):
        _measure_keys(run)
    if run.wants(CLIENT_BYTES, CLIENT_COST):
        _measure_connections(run)


GROUP = Group("growth", "Growth", [WAIT, KEY_BYTES, KEY_COST, CLIENT_BYTES, CLIENT_COST], measure)
