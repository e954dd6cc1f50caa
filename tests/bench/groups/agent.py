"""What the agent costs: the same work with it and without it, in pairs."""

import contextlib
import time
from typing import Callable, Iterator

from bench.daemon import agent_beside, metric, pid_of
from bench.groups import save
from bench.groups.throughput import KEYS, saturate
from bench.load import GET, MeasurementFailed, fill
from bench.machine import MB, cpu_seconds, resident_bytes
from bench.rows import Row, figure
from bench.run import Group, Run
from harness import Server
from harness.agent import Agent

LAPS = 10

PIPELINED = Row("agent.pipelined", "More CPU per GET at pipeline 16 (%)", figure("≤", 2))
UNPIPELINED = Row("agent.unpipelined", "More CPU per GET without a pipeline (%)")
BYSTANDER = Row("agent.bystander", "The same, for a server that it does not watch (%)")
SAVE = Row("agent.save", "Longer save (%)", figure("≤", 5))
CPU = Row("agent.cpu", "Its own CPU, in % of a core", figure("≤", 1))
MEMORY = Row("agent.memory", "Its own RSS (MB)", figure("≤", 40))


@contextlib.contextmanager
def _probing(server: Server) -> Iterator[Agent]:
    with agent_beside(server) as agent:
        if not metric(agent, "cowbell_probe_attached"):
            raise MeasurementFailed("no probe attached, so the cost would be too low; run as root")
        yield agent


def _compare(run: Run, server: Server, pairs: int, costs: dict[Row, Callable[[], float]]) -> None:
    costs = {row: cost for row, cost in costs.items() if run.wants(row)}
    for pair in range(pairs if costs else 0):
        seen = {}
        for watched in (False, True) if pair % 2 else (True, False):
            with _probing(server) if watched else contextlib.nullcontext():
                seen[watched] = {row: cost() for row, cost in costs.items()}
        for row in costs:
            run.record(row, run.subject, 100 * (seen[True][row] / seen[False][row] - 1))


def _measure_commands(run: Run) -> None:
    keys = run.count(KEYS)
    with run.servers([run.subject]) as first, run.servers([run.subject]) as second:
        server, bystander = first[run.subject], second[run.subject]
        fill(server, keys)
        fill(bystander, keys)

        def cost(of: Server, pipeline: int) -> float:
            # A shared host only ever slows a lap, by far more than the agent does.
            laps = [saturate(run, of, GET, keys=keys, pipeline=pipeline, seconds=run.seconds(0.1))
                    for _ in range(LAPS)]
            return 1 / max(lap.thousands_per_cpu_second for lap in laps)

        # The difference is smaller than the noise of one pair.
        _compare(run, server, 5 * len(run.rounds), {
            PIPELINED: lambda: cost(server, 16), UNPIPELINED: lambda: cost(server, 1),
            BYSTANDER: lambda: cost(bystander, 1)})


def _measure_saves(run: Run) -> None:
    keys = run.count(save.KEYS)
    with run.servers([run.subject], pinned=False) as servers:
        server = servers[run.subject]
        fill(server, keys, value_bytes=save.VALUE_BYTES)
        _compare(run, server, 4 * len(run.rounds),
                 {SAVE: lambda: save.rest_and_save(run, server, keys).seconds})
        if not run.wants(CPU, MEMORY):
            return
        with _probing(server) as agent, save.steady_writes(server, keys) as writes:
            began, used = time.monotonic(), cpu_seconds(pid_of(agent))
            save.save(server, writes)
            for _ in range(2):
                time.sleep(run.seconds(5))
                metric(agent, "redis_up")
            used = cpu_seconds(pid_of(agent)) - used
            run.record(CPU, run.subject, 100 * used / (time.monotonic() - began))
            run.record(MEMORY, run.subject, resident_bytes(pid_of(agent)) / MB)


def measure(run: Run) -> None:
    if run.wants(PIPELINED, UNPIPELINED, BYSTANDER):
        _measure_commands(run)
    if run.wants(SAVE, CPU, MEMORY):
        _measure_saves(run)


GROUP = Group("agent", "The agent's cost", [PIPELINED, UNPIPELINED, BYSTANDER, SAVE, CPU, MEMORY],
              measure)
