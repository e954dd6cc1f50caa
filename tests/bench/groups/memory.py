"""Resident memory for each key, at three sizes, since tables grow in steps."""

import time
from statistics import mean

from bench.load import SET, expect_keys, fill
from bench.machine import resident_bytes
from bench.rows import Row, ratio
from bench.run import Group, Run, turns

SIZES = (700_000, 1_100_000, 1_500_000)

COMMANDS = {
    Row("memory.string", "String of 32 B", ratio("≤", 0.9)): SET,
    Row("memory.deadline", "The same with a TTL", ratio("≤", 0.75)): SET + " EX 86400",
    Row("memory.hash", "Hash of four fields of 32 B", ratio("≤", 1.1)):
        "HSET key:{key} name {value} mail {value} city {value} note {value}",
}


def measure(run: Run) -> None:
    for row, command in COMMANDS.items():
        if not run.wants(row):
            continue
        with run.servers() as servers:
            for name, server in turns(servers):
                held, per_key = 0, []
                for keys in map(run.count, SIZES):
                    fill(server, max(1, keys - held), command, first_key=min(held, keys - 1))
                    expect_keys(server, held := keys)
                    time.sleep(run.seconds(0.3))
                    per_key.append(resident_bytes(server.pid) / keys)
                run.record(row, name, mean(per_key))


GROUP = Group("memory", "Memory, in resident bytes per key", list(COMMANDS), measure)
