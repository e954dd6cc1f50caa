"""Commands on values of ten times the usual size, and other work whose cost can get out of step."""

import time
from typing import NamedTuple, Sequence

from bench.load import SET, drive, fill
from bench.machine import resident_bytes
from bench.rows import Row, ratio
from bench.run import Group, Run, turns
from harness import Server
from harness.resp import Error

SECONDS = 0.2


class Case(NamedTuple):
    row: Row
    commands: Sequence[str]


class Family(NamedTuple):
    prepare: Sequence[tuple[int, str]]  # How many times, and what.
    cases: Sequence[Case]
    keys: int = 1_000_000
    value_bytes: int = 32
    directives: dict[str, str] = {}


def _case(name: str, title: str, *commands: str, judged: bool = False) -> Case:
    return Case(Row(f"costs.{name}", title, ratio("≤", 1) if judged else None), commands)


_VOLATILE = [(1_000_000, SET)]
_TIMED_SET = "SET new:{key} {value} EX 86400"
FAMILIES = [
    Family([(1, "HSET big f {value}")], [
        _case("hexpire", "HEXPIRE on a field of 4 MB", "HEXPIRE big 1{member} FIELDS 1 f",
              judged=True)], value_bytes=4_000_000),
    *(Family(_VOLATILE, [
        _case(policy, f"SET under {policy}, with few TTLs", _TIMED_SET, judged=True)],
        directives={"maxmemory-policy": policy}) for policy in ("volatile-random", "volatile-lru")),
    Family([(1_000_000, "RPUSH list {value}")], [
        _case("lindex", "LINDEX in the middle of 1 M", "LINDEX list 500000"),
        _case("lset", "LSET there", "LSET list 500000 {value}")]),
    Family([(1_000_000, "SADD set {key}"), (1000, "SADD few {key}")], [
        _case("sinter", "SINTER of 1 M and 1,000", "SINTER set few"),
        _case("srandmember", "SRANDMEMBER of 100 there", "SRANDMEMBER set 100")]),
    Family([(1_000_000, "HSET hash {key} {value}")], [
        _case("hscan", "HSCAN of 1,000 among 1 M", "HSCAN hash 0 COUNT 1000")]),
    Family([(1, "SET bits {value}")], [
        _case("bitcount", "BITCOUNT of 8 MB", "BITCOUNT bits"),
        _case("bitop", "BITOP AND there", "BITOP AND result bits bits")], value_bytes=8_000_000),
    Family([(50_000, "PFADD one {key}"), (50_000, "PFADD other {value}")], [
        _case("pfcount", "PFCOUNT of two dense keys", "PFCOUNT one other"),
        _case("pfmerge", "PFMERGE of them", "PFMERGE both one other")]),
    Family([(1_000_000, "XADD stream * field {value}")], [
        _case("xrange", "XRANGE of 100 among 1 M", "XRANGE stream - + COUNT 100")]),
    Family([(1_000_000, "ZADD zset {member} {key}")], [
        _case("zincrby", "ZINCRBY among 1 M", "ZINCRBY zset 7 {key}"),
        _case("zrange", "ZRANGE of 100 there", "ZRANGE zset 500000 500099")]),
]
HASH_BYTES = Row("costs.field-ttl-bytes", "A small hash with a field TTL (resident bytes)",
                 ratio("≤", 1))


def _knows(server: Server, command: str) -> bool:
    reply = server.shared.reply(command.split()[0])
    return not (isinstance(reply, Error) and "unknown command" in reply)


def _measure_family(run: Run, family: Family) -> None:
    with run.servers() as servers:
        for _, server in turns(servers):
            for count, command in family.prepare:
                fill(server, run.count(count), command, value_bytes=family.value_bytes,
                     members=1_000_000)
            for directive, value in family.directives.items():
                # Room for a few thousand keys, and for the buffers of the load's one client.
                limit = server.info("memory")["used_memory"] + 500_000
                server("CONFIG", "SET", directive, value, "maxmemory", limit)
                drive(server, _TIMED_SET, keys=10**9, requests=10_000, pipeline=16)
        for case in family.cases:
            for round_ in run.rounds if run.wants(case.row) else ():
                for name, server in turns(servers, round_):
                    if not _knows(server, case.commands[0]):
                        continue
                    lap = drive(server, *case.commands, keys=run.count(family.keys), pipeline=16,
                                members=1_000_000, seconds=run.seconds(SECONDS), seed=round_)
                    run.record(case.row, name, 1000 / lap.thousands_per_cpu_second)


def _measure_field_ttls(run: Run) -> None:
    keys = run.count(1_000_000)
    expire = "HEXPIRE key:{key} 86400 FIELDS 1 field"
    with run.servers() as servers:
        for name, server in turns(servers):
            if _knows(server, expire):
                fill(server, keys, "HSET key:{key} field {value}", value_bytes=8)
                fill(server, keys, expire)
                time.sleep(run.seconds(2))
                run.record(HASH_BYTES, name, resident_bytes(server.pid) / keys)


def measure(run: Run) -> None:
    for family in FAMILIES:
        if run.wants(*(case.row for case in family.cases)):
            _measure_family(run, family)
    if run.wants(HASH_BYTES):
        _measure_field_ttls(run)


GROUP = Group("costs", "Large values and rare cases, in µs of server CPU for a command",
              [*(case.row for family in FAMILIES for case in family.cases), HASH_BYTES], measure)
