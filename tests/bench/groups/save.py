"""BGSAVE under steady writes."""

import os
import time
from pathlib import Path
from typing import Any, NamedTuple, Optional

from bench.load import SET, Load, MeasurementFailed, expect_keys, fill
from bench.machine import MB, available_bytes, host_anonymous_bytes, resident_bytes
from bench.rows import COWBELL, Row, figure, ratio
from bench.run import Group, Run, turns
from harness import Server

KEYS = 4_000_000
VALUE_BYTES = 200
WRITES_PER_SECOND = 30_000
IDLE_SECONDS = 3
COWBELL_SAVES = 10


class Save(NamedTuple):
    fork_ms: float
    wait_ms: float
    extra_mb: float
    seconds: float


def steady_writes(server: Server, keys: int, command: str = SET, **options: Any) -> Load:
    return Load(server, command, **{"keys": keys, "value_bytes": VALUE_BYTES, "pipeline": 64,
                                    "rate": WRITES_PER_SECOND, "seed": time.time_ns(), **options})


def save(server: Server, writes: Load) -> Save:
    writes.lap()
    peak = before = host_anonymous_bytes()
    began = time.monotonic()
    server("BGSAVE")
    while (info := server.info("persistence"))["rdb_bgsave_in_progress"]:
        peak = max(peak, host_anonymous_bytes())
        time.sleep(0.02)
    seconds = time.monotonic() - began
    if info["rdb_last_bgsave_status"] != "ok" or not (server.dir / "dump.rdb").exists():
        raise MeasurementFailed(f"a save failed:\n{server.log()[-1000:]}")
    fork_ms = server.info("stats")["latest_fork_usec"] / 1000
    return Save(fork_ms, writes.lap().longest_wait_ms, (peak - before) / MB, seconds)


def rest_and_save(run: Run, server: Server, keys: int, command: str = SET, **options: Any) -> Save:
    time.sleep(run.seconds(IDLE_SECONDS))
    # Every save writes a new file, so none pays for freeing the one before it.
    (server.dir / "dump.rdb").unlink(missing_ok=True)
    with steady_writes(server, keys, command, **options) as writes:
        return save(server, writes)


def _rows(name: str, title: str = "", judged: bool = False) -> list[Row]:
    """One for each field of Save."""
    figures = [("fork", "fork (ms)", 0.1), ("wait", "longest client wait (ms)", 0.25),
               ("memory", "peak extra memory (MB)", 0.25), ("duration", "duration (s)", 0.5)]
    return [Row(name + key, f"{title}: {text}" if title else text[0].upper() + text[1:],
                ratio("≤", bound) if judged else None) for key, text, bound in figures]


def _record(run: Run, rows: list[Row], server: str, figures: Save) -> None:
    for row, value in zip(rows, figures):
        run.record(row, server, value)


TYPICAL = _rows("save.", judged=True)
LAST = _rows("save.last-", "Last save", judged=True)
RESTART = Row("save.restart", "Restart from that file (s)", ratio("≤", 0.5))
CREEP = Row("save.rss", "RSS after the saves ÷ before", figure("≤", 1.15), compared=False)


def measure(run: Run) -> None:
    keys = run.count(KEYS)
    with run.servers(pinned=False) as servers:
        before = {}
        for name, server in turns(servers):
            fill(server, keys, value_bytes=VALUE_BYTES)
            before[name] = resident_bytes(server.pid)
        # A peer's saves are all alike and several times longer, so it makes fewer.
        saves = dict.fromkeys(servers, max(2, len(run.rounds)))
        if COWBELL in saves and run.wants(CREEP, *LAST):
            saves[COWBELL] = max(COWBELL_SAVES, saves[COWBELL])
        for number in range(max(saves.values())):
            for name, server in turns(servers, number):
                if number >= saves[name]:
                    continue
                figures = rest_and_save(run, server, keys)
                run.progress(f"save {number + 1} of {saves[name]} by {name}")
                if number > 0:
                    _record(run, TYPICAL, name, figures)
                if number == saves[name] - 1:
                    _record(run, LAST, name, figures)
                    time.sleep(run.seconds(IDLE_SECONDS))
                    run.record(CREEP, name, resident_bytes(server.pid) / before[name])
        for name, server in turns(servers if run.wants(RESTART) else {}):
            server.kill()
            began = time.monotonic()
            server.start()
            run.record(RESTART, name, time.monotonic() - began)
            expect_keys(server, keys)


GROUP = Group("save", "Saves of 4 M keys under writes", [*TYPICAL, *LAST, RESTART, CREEP], measure)


class Variant(NamedTuple):
    rows: list[Row]
    keys: int = KEYS // 4
    prepare: str = SET
    write: str = SET
    value_bytes: int = VALUE_BYTES
    order: str = "uniform"


def _variant(name: str, title: str, **fields: Any) -> Variant:
    return Variant(_rows(f"save-variants.{name}-", title), **fields)


_TEN = [f"{member:06}" for member in range(10)]
STOCK = _variant("stock", "Debian's redis.conf")
SMALL_PAGES = _variant("small-pages", "huge-pages no")
VARIANTS = [
    _variant("hash", "Hashes", keys=KEYS // 10, value_bytes=48,
             prepare="HSET key:{key}" + "".join(f" f{member} {{value}}" for member in _TEN),
             write="HSET key:{key} f{member} {value}"),
    _variant("zset", "Sorted sets", keys=KEYS // 10,
             prepare="ZADD key:{key}" + "".join(f" 1 {'m' * 40}{member}" for member in _TEN),
             write=f"ZADD key:{{key}} {{member}} {'m' * 40}{{member}}"),
    _variant("zipf", "Zipf writes", order="zipf"),
    STOCK,
    SMALL_PAGES,
]


def _measure_second_save(run: Run, variant: Variant, names: Optional[list[str]] = None,
                         **directives: Any) -> None:
    keys = run.count(variant.keys)
    with run.servers(names, pinned=False, **directives) as servers:
        for name, server in turns(servers):
            fill(server, keys, variant.prepare, value_bytes=variant.value_bytes)
            options = {"value_bytes": variant.value_bytes, "order": variant.order, "members": 10}
            with steady_writes(server, keys, variant.write, **options) as writes:
                save(server, writes)
            figures = rest_and_save(run, server, keys, variant.write, **options)
            _record(run, variant.rows, name, figures)


def _stock_directives(config: Path) -> dict[str, Any]:
    if not os.access(config, os.R_OK):
        raise MeasurementFailed(f"cannot read {config}; name a copy with --stock-config")
    return {"config": config, "daemonize": "no", "logfile": "", "pidfile": ""}


def measure_variants(run: Run) -> None:
    for variant in VARIANTS:
        if not run.wants(*variant.rows):
            continue
        if variant is STOCK:
            _measure_second_save(run, variant, **_stock_directives(run.settings.stock_config))
        elif variant is not SMALL_PAGES:
            _measure_second_save(run, variant)
        elif COWBELL in run.programs:
            _measure_second_save(run, variant, [COWBELL], huge_pages="no")


VARIANTS_GROUP = Group("save-variants", "Saves of about 250 MB, in other conditions",
                       [row for variant in VARIANTS for row in variant.rows], measure_variants)

LARGE = Variant(_rows("save-large."), keys=KEYS * 10)


def measure_large(run: Run) -> None:
    needed = run.count(LARGE.keys) * 350
    if available_bytes() < needed:
        raise MeasurementFailed(f"it needs {needed / 1e9:.0f} GB of free memory")
    _measure_second_save(run, LARGE, [run.subject])


LARGE_GROUP = Group("save-large", "A save of 40 M keys (10 GB)", LARGE.rows, measure_large)
