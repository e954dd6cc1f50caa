"""Saves of each shape: what the server's cgroup is charged, and what the agent makes of it."""

import contextlib
import time
from typing import NamedTuple, Optional

from bench.daemon import agent_beside
from bench.load import Load, MeasurementFailed, drive
from bench.machine import MB
from bench.rows import COWBELL, Row, figure, ratio
from bench.run import Group, Run
from bench.shapes import SHAPES, Shape
from harness import Server, wait_until
from harness.cgroup import Cgroup

SAVES = 3
PAUSE_SECONDS = 1.5
UNBROKEN_SECONDS = 15
# An error is taken as a share of at least this, so that 15% of it is 8 MB.
LEAST_EXTRA_BYTES = 8 * MB / 0.15


class ShapeRows(NamedTuple):
    peak: Row
    extra: Row
    error: Row
    forecast: Row


ROWS = {shape.name: ShapeRows(
    Row(f"shapes.{shape.name}-peak", f"{shape.title}: peak memory (MB)", ratio("≤", 1.1)),
    Row(f"shapes.{shape.name}-extra", f"{shape.title}: extra memory (MB)", compared=False),
    Row(f"shapes.{shape.name}-error", f"{shape.title}: error in that as reported (%)",
        figure("≤", 15, of_all=True), compared=False),
    Row(f"shapes.{shape.name}-forecast", f"{shape.title}: error in its forecast (%)",
        figure("≤", 25, of_all=True), compared=False)) for shape in SHAPES}


class Charge(NamedTuple):
    peak: int
    extra: int  # While the child lived.


def _settled_charge(cgroup: Cgroup) -> int:
    """The kernel may still be freeing the last child's pages when its save is reported done."""
    charged = cgroup.charged_bytes()
    while True:
        time.sleep(0.005)
        earlier, charged = charged, cgroup.charged_bytes()
        if charged > earlier - MB:
            return charged


def _save(server: Server, cgroup: Cgroup, shape: Shape, items: int) -> Charge:
    peak = before = _settled_charge(cgroup)
    server("BGSAVE")
    with contextlib.ExitStack() as stack:
        reload: Optional[Load] = None
        if shape.reloads:
            server("FLUSHDB")
            reload = stack.enter_context(
                Load(server, *shape.writes, rate=shape.rate, **shape.write_options(items)))
        while True:
            charged = cgroup.charged_bytes()
            if not (info := server.info("persistence"))["rdb_bgsave_in_progress"]:
                break
            peak = max(peak, charged)
            time.sleep(0.005)
        if info["rdb_last_bgsave_status"] != "ok":
            raise MeasurementFailed(f"a save failed:\n{server.log()[-1000:]}")
        if reload:
            reload.wait()
    return Charge(max(peak, cgroup.charged_bytes()), peak - before)


def _measure_shape(run: Run, shape: Shape, name: str) -> None:
    rows, items = ROWS[shape.name], run.count(shape.items)
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup("memory"))
        server = stack.enter_context(Server(run.programs[name], prefix=cgroup.prefix))
        drive(server, shape.prepare, **shape.fill_options(items))
        watched = run.wants(rows.error, rows.forecast)
        agents = [stack.enter_context(agent_beside(server, probes=probes, tune="off"))
                  for probes in (("auto", "off") if watched else ())]
        if not shape.reloads:
            stack.enter_context(
                Load(server, *shape.writes, rate=shape.rate, **shape.write_options(items)))

        charges: list[Charge] = []
        end = time.monotonic() + (0 if shape.pauses else run.seconds(UNBROKEN_SECONDS))
        last = False
        while not last:
            last = len(charges) >= SAVES - 1 and time.monotonic() > end
            if shape.pauses:
                (server.dir / "dump.rdb").unlink(missing_ok=True)
                time.sleep(run.seconds(PAUSE_SECONDS))
            if last and watched:
                forecast = agents[0].api("targets")[0]["forecast"].get("extra_memory_bytes", 0)
            charges.append(_save(server, cgroup, shape, items))

        real = charges[-1].extra
        run.record(rows.peak, name, max(charge.peak for charge in charges) / MB)
        run.record(rows.extra, name, real / MB)
        if not watched:
            return
        for agent in agents:
            wait_until(lambda: len(agent.api("saves")) == len(charges), "the saves' records")
        reported = [agent.api("saves")[-1].get("extra_memory_bytes", 0) for agent in agents]
        if name == COWBELL:
            reported.append(server.info("persistence")["rdb_last_cow_size"])
        run.progress(f"reported {[round(each / MB) for each in reported]} MB, "
                     f"forecast {forecast / MB:.0f} MB")
        run.record(rows.error, name,
                   100 * max(abs(each - real) for each in reported) / max(real, LEAST_EXTRA_BYTES))
        run.record(rows.forecast, name, 100 * abs(forecast - real) / max(real, 1))


def measure(run: Run) -> None:
    for shape in SHAPES:
        for name in run.programs if run.wants(*ROWS[shape.name]) else ():
            _measure_shape(run, shape, name)


GROUP = Group("shapes", "Saves of 200 MB in eight shapes",
              [row for rows in ROWS.values() for row in rows], measure)
