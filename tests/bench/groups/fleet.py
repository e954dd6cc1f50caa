"""What discovery costs: many idle servers, and then many that start and stop."""

import contextlib
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Iterator

from bench.daemon import metric, pid_of
from bench.load import MeasurementFailed
from bench.machine import MB, cpu_seconds, descriptors, resident_bytes
from bench.rows import Row, figure
from bench.run import Group, Run
from harness import Server, wait_until
from harness.agent import Agent
from harness.sandbox import Sandbox

SERVERS = 200
STARTS = 1000
AT_ONCE = 50
SCRAPE_PERIOD_SECONDS = 15
SCRAPES_A_ROUND = 4

CPU = Row("fleet.cpu", "CPU with 200 idle servers, in % of a core", figure("≤", 5))
MEMORY = Row("fleet.memory", "RSS with them (MB)", figure("≤", 150))
SCRAPE = Row("fleet.scrape", "A scrape of them (ms)", figure("<", 200))
SCRAPE_CPU = Row("fleet.scrape-cpu", "Its CPU time (ms)")
SERIES = Row("fleet.series", "Its series")
MEMORY_LEFT = Row("fleet.memory-left", "More RSS after 1,000 starts and stops (MB)", figure("≤", 5))
DESCRIPTORS_LEFT = Row("fleet.descriptors-left", "More descriptors", figure("≤", 0))
THREADS_LEFT = Row("fleet.threads-left", "More threads", figure("≤", 0))
SERIES_LEFT = Row("fleet.series-left", "More series", figure("≤", 0))
IDLE_ROWS = [CPU, MEMORY, SCRAPE, SCRAPE_CPU, SERIES]
CHURN_ROWS = [MEMORY_LEFT, DESCRIPTORS_LEFT, THREADS_LEFT, SERIES_LEFT]


class Fleet:
    """An agent that discovers, in a pid namespace where only these servers run."""

    def __init__(self, stack: contextlib.ExitStack, program: Path, settings: str = "") -> None:
        self._program = program
        self._sandbox = stack.enter_context(contextlib.closing(Sandbox()))
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "agent.toml"
        config.write_text(f"discover = true\n{settings}")
        self.agent = stack.enter_context(contextlib.closing(
            self._sandbox.start(Agent, config=config)))
        self._sandbox.again(self.agent.start)
        if not metric(self.agent, "cowbell_probe_attached"):
            raise MeasurementFailed("no probe attached, so the cost would be too low; run as root")

    @contextlib.contextmanager
    def servers(self, count: int) -> Iterator[list[Server]]:
        """Entered once the agent has read the INFO of each."""
        with contextlib.ExitStack() as stack:
            servers = [stack.enter_context(contextlib.closing(
                self._sandbox.start(Server, self._program))) for _ in range(count)]
            for server in servers:
                self._sandbox.again(server.start)
            urls = {server.url for server in servers}

            def all_are_up() -> bool:
                time.sleep(0.3)
                return urls <= {target["target"] for target in self.agent.api("targets")
                                if target["state"] == "up"}

            wait_until(all_are_up, "the agent to find them")
            yield servers

    def pids(self) -> list[int]:
        """The agent's, its HTTP process's and, after a stall, its profiler's."""
        tasks = Path(f"/proc/{pid_of(self.agent)}/task")
        pids = [pid_of(self.agent)]
        for children in tasks.glob("*/children"):
            with contextlib.suppress(OSError):
                pids += map(int, children.read_text().split())
        return pids

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{pid_of(self.agent)}/stat").read_text().split()
        of_ended_children = (int(fields[15]) + int(fields[16])) / os.sysconf("SC_CLK_TCK")
        return sum(map(cpu_seconds, self.pids())) + of_ended_children

    def megabytes(self) -> float:
        return sum(map(resident_bytes, self.pids())) / MB

    def holdings(self) -> dict[Row, float]:
        pid = pid_of(self.agent)
        return {SERIES_LEFT: len(self.agent.metrics().samples), MEMORY_LEFT: self.megabytes(),
                DESCRIPTORS_LEFT: descriptors(pid),
                THREADS_LEFT: len(os.listdir(f"/proc/{pid}/task"))}


def _measure_idle(run: Run) -> None:
    with contextlib.ExitStack() as stack:
        fleet = Fleet(stack, run.programs[run.subject])
        stack.enter_context(fleet.servers(run.count(SERVERS)))
        run.record(SERIES, run.subject, len(fleet.agent.metrics().samples))
        for _ in run.rounds:
            began, used = time.monotonic(), fleet.cpu_seconds()
            scrapes, scrapes_cpu, megabytes = [], [], []
            for _ in range(SCRAPES_A_ROUND):
                time.sleep(run.seconds(SCRAPE_PERIOD_SECONDS))
                before, asked = fleet.cpu_seconds(), time.monotonic()
                fleet.agent.get("/metrics")
                scrapes.append(time.monotonic() - asked)
                scrapes_cpu.append(fleet.cpu_seconds() - before)
                megabytes.append(fleet.megabytes())
            used = fleet.cpu_seconds() - used
            run.record(CPU, run.subject, 100 * used / (time.monotonic() - began))
            run.record(MEMORY, run.subject, max(megabytes))
            run.record(SCRAPE, run.subject, 1000 * median(scrapes))
            run.record(SCRAPE_CPU, run.subject, 1000 * median(scrapes_cpu))


def _measure_churn(run: Run) -> None:
    with contextlib.ExitStack() as stack:
        fleet = Fleet(stack, run.programs[run.subject], "forget-after-seconds = 1")

        def holdings_after(starts: int) -> dict[Row, float]:
            for begun in range(0, starts, AT_ONCE):
                with fleet.servers(min(AT_ONCE, starts - begun)) as servers:
                    servers[0]("BGSAVE")
            wait_until(lambda: not fleet.agent.api("targets"), "the agent to forget them")
            # It ends an idle profiler after 30 s, and gives memory back every 10 s.
            time.sleep(run.seconds(45))
            return fleet.holdings()

        # The first server also brings in the code that watches one.
        before = holdings_after(1)
        for row, after in holdings_after(run.count(STARTS)).items():
            run.record(row, run.subject, after - before[row])


def measure(run: Run) -> None:
    if run.wants(*IDLE_ROWS):
        _measure_idle(run)
    if run.wants(*CHURN_ROWS):
        _measure_churn(run)


GROUP = Group("fleet", "The agent among many servers", [*IDLE_ROWS, *CHURN_ROWS], measure)
