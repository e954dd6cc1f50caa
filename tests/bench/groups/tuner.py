"""Unmodified peers under `--tune apply --tune-allow collapse`, with writes throughout."""

import time

from bench.daemon import agent_beside, metric
from bench.groups.save import KEYS, VALUE_BYTES, save, steady_writes
from bench.load import fill
from bench.machine import resident_bytes
from bench.rows import COWBELL, Row, figure
from bench.run import Group, Run
from harness import Server, wait_until

SAVES = 5

FIRST = Row("tuner.fork-first", "First fork after the fill (ms)")
UNTUNED = Row("tuner.fork-before", "Second fork, still without the tuner (ms)")
TUNED = Row("tuner.fork", "Fork with it (ms)")
GAIN = Row("tuner.gain", "Times faster than the second, on the slowest of five saves",
           figure("≥", 10))
GROWTH = Row("tuner.rss", "Most that RSS grew (%)", figure("≤", 5))
WAIT = Row("tuner.wait", "Longest client wait during a collapse (ms)")
READY = Row("tuner.ready", "Longest time to be ready, after the start or a save (s)",
            figure("≤", 20))


def _measure_peer(run: Run, name: str, server: Server) -> None:
    keys = run.count(KEYS)
    fill(server, keys, value_bytes=VALUE_BYTES)
    with steady_writes(server, keys) as writes:
        # As in the save group, the first fork is not the one that a running server repeats.
        run.record(FIRST, name, save(server, writes).fork_ms)
        run.record(UNTUNED, name, untuned := save(server, writes).fork_ms)
        before = resident_bytes(server.pid)
        forks, delays, sizes = [], [], []
        since = time.monotonic()
        with agent_beside(server, tune="apply", tune_allow="collapse") as agent:
            for number in range(SAVES):
                writes.lap()
                wait_until(lambda: metric(agent, "cowbell_tuner_collapse_rebuilds_total") > number,
                           "the heap to be collapsed; `cowbell tune` would say what prevents it")
                delays.append(time.monotonic() - since)
                run.record(WAIT, name, writes.lap().longest_wait_ms)
                sizes.append(resident_bytes(server.pid))
                forks.append(save(server, writes).fork_ms)
                since = time.monotonic()
                run.record(TUNED, name, forks[-1])
    run.record(GAIN, name, untuned / max(forks))
    run.record(GROWTH, name, 100 * (max(sizes) / before - 1))
    run.record(READY, name, max(delays))


def measure(run: Run) -> None:
    for name in run.programs:
        if name != COWBELL:
            # Compression only lengthens the saves: a second of writes splits every huge page.
            with run.servers([name], pinned=False, rdbcompression="no") as servers:
                _measure_peer(run, name, servers[name])


GROUP = Group("tuner", "The tuner on unmodified peers",
              [FIRST, UNTUNED, TUNED, GAIN, GROWTH, WAIT, READY], measure)
