"""How well a full cache chooses, and how long clients wait when much must go at once."""

import contextlib
import time

from bench.load import GET, SET, Load, MeasurementFailed, fill, prober
from bench.rows import Row, ratio
from bench.run import Group, Run, turns
from harness import Server, wait_until

KEYS = 600_000
LIMIT_BYTES = 16 << 20
# Recency is kept in whole seconds, so a miss ratio depends on the rate. All get the same.
READS_PER_SECOND = 80_000
MASS_KEYS = 2_000_000

POLICIES = {Row(f"eviction.{kind}", f"Miss ratio, allkeys-{kind}", ratio("<", 1)): f"allkeys-{kind}"
            for kind in ("lru", "lfu")}
MASS = Row("eviction.wait", "Longest client wait in a mass eviction (ms)", ratio("≤", 1))


def _measure_misses(run: Run, row: Row, policy: str) -> None:
    limit = max(run.count(LIMIT_BYTES), 3 << 20)
    with (run.servers(pinned=False, maxmemory=limit, maxmemory_policy=policy) as servers,
          contextlib.ExitStack() as stack):
        loads = {name: stack.enter_context(Load(
            server, GET, on_miss=SET, order="zipf", zipf_exponent=0.9, keys=run.count(KEYS),
            value_bytes=100, rate=READS_PER_SECOND, pipeline=64))
            for name, server in servers.items()}
        time.sleep(run.seconds(9))
        for load in loads.values():
            load.lap()
        for _ in run.rounds:
            time.sleep(run.seconds(2))
            for name, load in loads.items():
                lap = load.lap()
                if run.settings.scale >= 1 and lap.requests < 0.8 * READS_PER_SECOND * lap.seconds:
                    raise MeasurementFailed(f"{name} fell behind the rate; is the machine busy?")
                run.record(row, name, lap.misses / max(1, lap.requests))


def _used(server: Server) -> int:
    return int(server.info("memory")["used_memory"])


def _measure_mass(run: Run) -> None:
    with run.servers(maxmemory_policy="allkeys-lru") as servers:
        for round_ in run.rounds:
            for name, server in turns(servers, round_):
                empty = _used(server)
                fill(server, run.count(MASS_KEYS))
                full = _used(server)
                limit = (empty + full) // 2
                with prober(server) as client:
                    server("CONFIG", "SET", "maxmemory", limit)
                    wait_until(lambda: _used(server) <= limit * 1.02, f"{name} to evict")
                    run.record(MASS, name, client.stop().longest_wait_ms)
                server("CONFIG", "SET", "maxmemory", 0)
                server("FLUSHALL", "SYNC")


def measure(run: Run) -> None:
    for row, policy in POLICIES.items():
        if run.wants(row):
            _measure_misses(run, row, policy)
    if run.wants(MASS):
        _measure_mass(run)


GROUP = Group("eviction", "Eviction", [*POLICIES, MASS], measure)
