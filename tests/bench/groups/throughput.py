"""Commands for each second of the server's CPU, which does not depend on the generator's speed."""

from typing import Any, NamedTuple

from bench.load import GET, SET, Lap, MeasurementFailed, drive, fill
from bench.rows import Row, ratio
from bench.run import Group, Run, turns
from harness import Server

KEYS = 2_000_000
COLLECTIONS = 100_000
LARGE_VALUES = 50_000
MEMBERS = 16


class Case(NamedTuple):
    row: Row
    command: str
    pipeline: int = 16
    keys: int = KEYS
    value_bytes: int = 32
    prepare: str = ""  # Sent for each key first, unless the case works on the common strings.


def _row(name: str, title: str, bound: float = 0.9) -> Row:
    return Row(f"throughput.{name}", title, ratio("≥", bound), higher_is_better=True)


def _each_member(words: str) -> str:
    return " ".join(words.replace("{member}", f"{member:06}") for member in range(MEMBERS))


CASES = [
    Case(_row("get-1", "GET, no pipeline", 0.95), GET, pipeline=1),
    Case(_row("get-16", "GET, pipeline 16", 1.3), GET),
    Case(_row("get-64", "GET, pipeline 64", 1.8), GET, pipeline=64),
    Case(_row("set-16", "SET, pipeline 16", 1.3), SET),
    Case(_row("mget", "MGET of 10"), "MGET" + " key:{key}" * 10),
    Case(_row("incr", "INCR"), "INCR num:{key}", keys=1_000_000, prepare="INCR num:{key}"),
    Case(_row("hset", "HSET"), "HSET hsh:{key} f{member} {value}", keys=COLLECTIONS,
         prepare="HSET hsh:{key} " + _each_member("f{member} {value}")),
    Case(_row("lpush", "LPUSH"), "LPUSH lst:{key} {value}", keys=COLLECTIONS,
         prepare="LPUSH lst:{key} " + _each_member("{value}")),
    Case(_row("sadd", "SADD"), "SADD set:{key} m{member}", keys=COLLECTIONS,
         prepare="SADD set:{key} " + _each_member("m{member}")),
    Case(_row("zadd", "ZADD"), "ZADD zst:{key} {member} m{member}", keys=COLLECTIONS,
         prepare="ZADD zst:{key} " + _each_member("{member} m{member}")),
    Case(_row("get-4k", "GET of 4 KB"), "GET big:{key}", keys=LARGE_VALUES, value_bytes=4096,
         prepare="SET big:{key} {value}"),
    Case(_row("set-4k", "SET of 4 KB"), "SET big:{key} {value}", keys=LARGE_VALUES,
         value_bytes=4096, prepare="SET big:{key} {value}"),
]
EVERYSEC = _row("aof-everysec", "SET with AOF everysec")
ALWAYS = _row("aof-always", "SET with AOF always, by the wall clock")


def saturate(run: Run, server: Server, *commands: str, **options: Any) -> Lap:
    """One second of as much as the server takes. Every key asked for must be there."""
    lap = drive(server, *commands, **{"connections": 50, "seconds": run.seconds(1), **options})
    if lap.misses:
        raise MeasurementFailed(f"{server.program} lacked {lap.misses} keys")
    return lap


def _measure_in_memory(run: Run, cases: list[Case]) -> None:
    with run.servers() as servers:
        prepared = set()
        for case in cases:
            keys = run.count(case.keys)
            if (prepare := case.prepare or SET) not in prepared:
                prepared.add(prepare)
                for _, server in turns(servers):
                    fill(server, keys, prepare, value_bytes=case.value_bytes)
            for round_ in run.rounds:
                for name, server in turns(servers, round_):
                    lap = saturate(run, server, case.command, keys=keys, members=MEMBERS,
                                   pipeline=case.pipeline, value_bytes=case.value_bytes,
                                   seed=round_)
                    run.record(case.row, name, lap.thousands_per_cpu_second)


def _measure_logged(run: Run, row: Row, mode: str) -> None:
    keys = run.count(KEYS // 10)
    with run.servers(appendonly="yes", appendfsync=mode, auto_aof_rewrite_percentage=0) as servers:
        for _, server in turns(servers):
            fill(server, keys)
        for round_ in run.rounds:
            for name, server in turns(servers, round_):
                lap = saturate(run, server, SET, keys=keys, pipeline=16, seed=round_)
                # Under `always` a server mostly waits, which its CPU time does not show.
                seconds = lap.seconds if row is ALWAYS else lap.server_cpu_seconds
                run.record(row, name, lap.requests / seconds / 1000)


def measure(run: Run) -> None:
    _measure_in_memory(run, [case for case in CASES if run.wants(case.row)])
    for row, mode in (EVERYSEC, "everysec"), (ALWAYS, "always"):
        if run.wants(row):
            _measure_logged(run, row, mode)


GROUP = Group("throughput", "Throughput, in thousand commands per second of server CPU",
              [*(case.row for case in CASES), EVERYSEC, ALWAYS], measure)
