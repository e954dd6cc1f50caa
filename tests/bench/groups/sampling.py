"""What key statistics and the adaptive policy cost in pipelined throughput.

A few percent is less than the machine's drift, or than two processes differ by. So two servers take
short turns, one with the setting and one without, and halfway they change roles.
"""

from statistics import geometric_mean, median
from typing import Any, NamedTuple

from bench.load import GET, SET, drive, fill
from bench.rows import COWBELL, Row, figure
from bench.run import Group, Run
from harness import Server

KEYS = 600_000
VALUE_BYTES = 100
PAIRS_PER_ROUND = 4
TURN_SECONDS = 0.15
WARM_SECONDS = 1.2


class Workload(NamedTuple):
    name: str
    title: str
    command: str
    bytes_per_key: int  # Of maxmemory. Under about 140, the keys do not fit.
    options: dict[str, Any]


WORKLOADS = [
    Workload("get", "GET", GET, 200, {}),
    Workload("set", "SET that evicts", SET, 30, {}),
    Workload("aside", "cache-aside Zipf", GET, 30, {"on_miss": SET, "order": "zipf"}),
]
# The directive, its two values, and the least share of the throughput that may remain.
SETTINGS = {"keystats": ("keystats", "yes", "no", 0.98),
            "adaptive": ("maxmemory-policy", "allkeys-adaptive", "allkeys-lru", 0.95)}
ROWS = {
    Row(f"sampling.{name}-{workload.name}", f"{workload.title}: {directive} {on} over {off}",
        figure("≥", least), higher_is_better=True, compared=False): (workload, directive, (on, off))
    for name, (directive, on, off, least) in SETTINGS.items() for workload in WORKLOADS}


def _speed(run: Run, server: Server, workload: Workload, seconds: float, seed: int) -> float:
    return drive(server, workload.command, keys=run.count(KEYS), value_bytes=VALUE_BYTES,
                 connections=16, pipeline=16, seconds=run.seconds(seconds), seed=seed,
                 **workload.options).thousands_per_cpu_second


def _measure_row(run: Run, row: Row) -> None:
    workload, directive, values = ROWS[row]
    keys = run.count(KEYS)
    directives: dict[str, Any] = {"maxmemory": keys * workload.bytes_per_key,
                                  "maxmemory_policy": "allkeys-lru"}
    with (run.servers([COWBELL], **directives) as one, run.servers([COWBELL], **directives) as two):
        servers = [one[COWBELL], two[COWBELL]]
        for server in servers:
            fill(server, keys, value_bytes=VALUE_BYTES)
        halves = []
        for with_it, without in servers, servers[::-1]:
            for server, value in zip((with_it, without), values):
                server("CONFIG", "SET", directive, value)
                _speed(run, server, workload, WARM_SECONDS, 0)
            ratios = []
            for pair in range(1, PAIRS_PER_ROUND * len(run.rounds) + 1):
                speeds = {server: _speed(run, server, workload, TURN_SECONDS, pair)
                          for server in (servers if pair % 2 else servers[::-1])}
                ratios.append(speeds[with_it] / speeds[without])
            halves.append(median(ratios))
        run.progress(f"  halves: {halves[0]:.3f} and {halves[1]:.3f}")
        run.record(row, COWBELL, geometric_mean(halves))


def measure(run: Run) -> None:
    for row in ROWS:
        if run.wants(row) and COWBELL in run.programs:
            _measure_row(run, row)


GROUP = Group("sampling", "The cost of key statistics and of the adaptive policy, at pipeline 16",
              list(ROWS), measure)
