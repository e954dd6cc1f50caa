"""The adaptive policy against a peer's best, and the forecast against a run at twice the size.

docs/eviction.md gives the method and its reasons.
"""

import time
from statistics import geometric_mean
from typing import Mapping, NamedTuple, Optional

from bench.cache_replay import LARGEST_VALUE, Replay, SteppedClock, stepped_clock
from bench.cache_workloads import HELD_OUT, TRACES_VARIABLE, TUNED
from bench.load import MeasurementFailed
from bench.rows import COWBELL, Row, Samples, figure, ratio
from bench.run import Group, Run
from harness import Server, wait_until

TRACES = ["web07", "web12", "orm-busy", "orm-night"]
WORKLOADS = {name: workload for name, workload in (TUNED | HELD_OUT).items()
             if name in TRACES or name in HELD_OUT}
BYTES_PER_KEY = 1100
# With a minute for each cacheful of reads, LFU forgets quickly at 1 and slowly at 30.
PEER_POLICIES = [("allkeys-lru", 1), ("allkeys-lfu", 1), ("allkeys-lfu", 30)]
FORECASTS_PER_RUN = 8


class Case(NamedTuple):
    workload: str
    percent: int
    misses: Row
    error: Row


CASES = [
    Case(name, percent,
         Row(f"misses.{name}-{percent}", f"Miss ratio, {name}, {percent}% of the keys",
             ratio("≤", 1) if name in TRACES else None),
         Row(f"misses.{name}-{percent}-forecast", "… error of the forecast at twice the memory",
             figure("≤", 0.03), compared=False))
    for name in WORKLOADS for percent in (1, 5, 20)]
MEAN = Row("misses.mean", "Misses over the best peer's, geometric mean", figure("≤", 0.93),
           compared=False)
HELD_OUT_MEAN = Row("misses.held-out", "The same, of the workloads that were held out",
                    figure("≤", 0.93), compared=False)


class Trial(NamedTuple):
    replay: Replay
    keys: list[int]
    cached_keys: int

    @property
    def batch(self) -> int:
        return min(max(self.cached_keys // 64, 8), 32)

    def limit(self, server: Server, policy: str, extra_bytes: int = 0, scale: int = 1) -> None:
        """Gives the server room for `cached_keys` above what it counts when it is empty."""
        self.replay.misses(server.shared.socket, self.keys[:self.batch] * 2, self.batch)
        server("FLUSHALL", "SYNC")
        info = server.info("memory")
        empty = info["used_memory"] - info["mem_not_counted_for_evict"]
        limit = scale * (empty + self.cached_keys * BYTES_PER_KEY + extra_bytes)
        server("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", policy)


def _peer_misses(run: Run, name: str, trial: Trial, clock: SteppedClock, policy: str,
                 decay: int) -> float:
    with Server(run.programs[name], env=clock.env, lfu_decay_time=decay, hz=1,
                latency_tracking="no") as server:
        server("SET", "clock", "")
        clock.advance(100)
        wait_until(lambda: int(server("OBJECT", "IDLETIME", "clock")) >= 99,
                   f"{name}'s clock", 5)
        # Unlike Cowbell, a peer counts a batch's buffers against the limit.
        trial.limit(server, policy, extra_bytes=trial.batch * LARGEST_VALUE)
        misses = trial.replay.misses(server.shared.socket, trial.keys, trial.batch,
                                     lambda reads: clock.advance(60 * reads / trial.cached_keys))
        run.progress(f"  {name} {policy}, decay {decay}: {misses / len(trial.keys):.4f} "
                     f"with {server('DBSIZE')} keys")
        return misses / len(trial.keys)


def _own_misses(run: Run, trial: Trial, scale: int) -> tuple[float, Optional[float]]:
    """The miss ratio, and the one that it forecast for twice the memory."""
    with Server(run.programs[COWBELL]) as server:
        trial.limit(server, "allkeys-adaptive", scale=scale)
        time.sleep(0.3)  # The forecast starts at the next tick.
        misses, forecasts = 0, []
        part = -(-len(trial.keys) // FORECASTS_PER_RUN)
        for start in range(0, len(trial.keys), part):
            server("CONFIG", "RESETSTAT")
            misses += trial.replay.misses(server.shared.socket, trial.keys[start:start + part],
                                          trial.batch)
            info = server.info("stats")
            if "forecast_miss_ratio" in info:
                forecasts.append(info["forecast_miss_ratio"]["2"] * info["forecast_reads"])
        run.progress(f"  Cowbell at {scale}×: {misses / len(trial.keys):.4f} "
                     f"with {server('DBSIZE')} keys")
    complete = len(forecasts) == FORECASTS_PER_RUN
    return misses / len(trial.keys), sum(forecasts) / len(trial.keys) if complete else None


def _measure_case(run: Run, case: Case, trial: Trial, clock: SteppedClock) -> None:
    for name in run.programs:
        if name != COWBELL and run.wants(case.misses):
            run.record(case.misses, name, min(_peer_misses(run, name, trial, clock, *policy)
                                              for policy in PEER_POLICIES))
    if COWBELL not in run.programs:
        return
    misses, forecast = _own_misses(run, trial, 1)
    run.record(case.misses, COWBELL, misses)
    if run.wants(case.error):
        if forecast is None:
            raise MeasurementFailed(f"no forecast for {case.misses.name}")
        run.record(case.error, COWBELL, abs(forecast - _own_misses(run, trial, 2)[0]))


def means(samples: Mapping[str, Samples]) -> dict[Row, float]:
    """Those whose every case was measured."""
    ratios = {case: case.misses.ratio(samples.get(case.misses.name, {})) for case in CASES}
    chosen = {MEAN: list(ratios.values()),
              HELD_OUT_MEAN: [ratios[case] for case in CASES if case.workload in HELD_OUT]}
    return {row: geometric_mean(filter(None, values)) for row, values in chosen.items()
            if all(values)}


def measure(run: Run) -> None:
    with stepped_clock() as clock:
        for name, workload in WORKLOADS.items():
            cases = [case for case in CASES
                     if case.workload == name and run.wants(case.misses, case.error)]
            if not cases:
                continue
            if (keys := workload()) is None:
                run.progress(f"{name} is left out: {TRACES_VARIABLE} names no folder of traces")
                continue
            keys = keys[:run.count(len(keys))]
            replay = Replay(keys)
            for case in cases:
                cached_keys = max(replay.distinct_keys * case.percent // 100, 1)
                _measure_case(run, case, Trial(replay, keys, cached_keys), clock)
    for row, mean in means(run.samples).items():
        run.record(row, COWBELL, mean)


GROUP = Group("misses", "Misses under allkeys-adaptive, against a peer's best of LRU and LFU",
              [MEAN, HELD_OUT_MEAN, *(row for case in CASES for row in (case.misses, case.error))],
              measure, by_default=False)
