"""What the agent costs: the same work with it and without it, in pairs."""

import contextlib
import functools
import os
import signal
import subprocess
import time
from typing import Callable, ContextManager, Iterator

from bench.daemon import agent_beside, metric, pid_of
from bench.groups import save
from bench.groups.throughput import KEYS, saturate
from bench.load import GET, SERVER_CPU, MeasurementFailed, fill
from bench.machine import MB, cpu_seconds, resident_bytes
from bench.rows import Row, figure
from bench.run import Group, Run
from harness import Server, build_folder, wait_until
from harness.agent import Agent

LAPS = 4
PAIRS_A_ROUND = 16

PIPELINED = Row("agent.pipelined", "More CPU per GET at pipeline 16 (%)", figure("≤", 2))
UNPIPELINED = Row("agent.unpipelined", "More CPU per GET without a pipeline (%)", figure("≤", 3))
BYSTANDER = Row("agent.bystander", "The same, for a server that it does not watch (%)")
CALL = Row("agent.syscall", "Another process's trivial system call (×)", figure("≤", 1.05))
FAULT = Row("agent.fault", "Another process's page fault (×)", figure("≤", 1.08))
CALL_IN_SAVE = Row("agent.syscall-in-save", "That system call during a save (×)")
FAULT_IN_SAVE = Row("agent.fault-in-save", "That page fault during a save (×)")
GET_IN_SAVE = Row("agent.unpipelined-in-save", "More CPU per GET without a pipeline in a save (%)")
SAVE = Row("agent.save", "Longer save (%)", figure("≤", 5))
CPU = Row("agent.cpu", "Its own CPU, in % of a core", figure("≤", 1))
MEMORY = Row("agent.memory", "Its own RSS (MB)", figure("≤", 40))
COMMAND_ROWS = [CALL, FAULT, PIPELINED, UNPIPELINED, BYSTANDER, CALL_IN_SAVE, FAULT_IN_SAVE,
                GET_IN_SAVE]


@contextlib.contextmanager
def _probing(server: Server) -> Iterator[Agent]:
    with agent_beside(server) as agent:
        if not metric(agent, "cowbell_probe_attached"):
            raise MeasurementFailed("no probe attached, so the cost would be too low; run as root")
        yield agent


def _compare(run: Run, server: Server, pairs: int, costs: dict[Row, Callable[[], float]],
             during: Callable[[Server], ContextManager[None]] = lambda _: contextlib.nullcontext()
             ) -> None:
    costs = {row: cost for row, cost in costs.items() if run.wants(row)}
    for pair in range(pairs if costs else 0):
        seen = {}
        for watched in (False, True) if pair % 2 else (True, False):
            with _probing(server) if watched else contextlib.nullcontext(), during(server):
                seen[watched] = {row: cost() for row, cost in costs.items()}
        for row in costs:
            times = seen[True][row] / seen[False][row]
            run.record(row, run.subject, times if row.title.endswith("(×)") else 100 * (times - 1))


@contextlib.contextmanager
def _held_save(server: Server) -> Iterator[None]:
    """The child lives, and takes no CPU."""
    server("BGSAVE")
    child = server.child()
    os.kill(child, signal.SIGSTOP)
    yield
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: not server.info("persistence")["rdb_bgsave_in_progress"])


def _other_process(verb: str) -> float:
    """The quickest of many laps, by a process that the agent does not watch."""
    program = str(build_folder() / "tests/bin/probe-subject")
    with subprocess.Popen(["taskset", "-c", str(SERVER_CPU), program], text=True, bufsize=1,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdin and other.stdout
        other.stdout.readline()
        for line in "map 1000", verb:
            print(line, file=other.stdin)
            answer = other.stdout.readline()
    return float(answer)


def _measure_commands(run: Run) -> None:
    keys = run.count(KEYS)
    with run.servers([run.subject], rdb_key_save_delay=1000) as first, \
            run.servers([run.subject]) as second:
        server, bystander = first[run.subject], second[run.subject]
        fill(server, keys)
        fill(bystander, keys)

        def cost(of: Server, pipeline: int) -> float:
            # A shared host only ever slows a lap, by far more than the agent does.
            laps = [saturate(run, of, GET, keys=keys, pipeline=pipeline, seconds=run.seconds(0.05))
                    for _ in range(LAPS)]
            return 1 / max(lap.thousands_per_cpu_second for lap in laps)

        calls = functools.partial(_other_process, "time_calls 500")
        faults = functools.partial(_other_process, "time_faults 40")
        # The difference is smaller than the noise of one pair.
        _compare(run, server, PAIRS_A_ROUND * len(run.rounds), {
            PIPELINED: lambda: cost(server, 16), UNPIPELINED: lambda: cost(server, 1),
            BYSTANDER: lambda: cost(bystander, 1), CALL: calls, FAULT: faults})
        _compare(run, server, PAIRS_A_ROUND // 4 * len(run.rounds), {
            GET_IN_SAVE: lambda: cost(server, 1), CALL_IN_SAVE: calls, FAULT_IN_SAVE: faults},
            _held_save)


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
    if run.wants(*COMMAND_ROWS):
        _measure_commands(run)
    if run.wants(SAVE, CPU, MEMORY):
        _measure_saves(run)


GROUP = Group("agent", "The agent's cost", [*COMMAND_ROWS, SAVE, CPU, MEMORY], measure)
