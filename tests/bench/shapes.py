"""Kinds of data and of writes that real caches save under. Each holds about 200 MB at scale 1."""

from typing import Any, NamedTuple, Sequence

from bench.load import SET


class Shape(NamedTuple):
    name: str
    title: str
    items: int
    value_bytes: int
    prepare: str = SET
    writes: Sequence[str] = (SET,)
    rate: int = 30_000
    order: str = "uniform"
    reloads: bool = False  # Its writes are a FLUSHDB as the save begins, and then one whole fill.
    pauses: bool = True  # Between two saves.

    def fill_options(self, items: int) -> dict[str, Any]:
        return {"order": "sequential", "keys": items, "requests": items, "members": 1_000_000,
                "value_bytes": self.value_bytes, "pipeline": 64 if self.value_bytes < 10_000 else 1}

    def write_options(self, items: int) -> dict[str, Any]:
        if self.reloads:
            return self.fill_options(items)
        needs_value = any("{value}" in command for command in self.writes)
        return {"order": self.order, "keys": items, "members": 1_000_000, "pipeline": 64,
                "value_bytes": self.value_bytes if needs_value else 0}


_ZADD = "ZADD scores {member} member:{key}"
_PUSH = "RPUSH queue {value}"
SHAPES = [
    Shape("strings", "Small strings", 800_000, 200),
    Shape("sessions", "4 KB sessions, TTLs refreshed", 50_000, 4096, SET + " EX 86400",
          ["EXPIRE key:{key} 86400"]),
    Shape("hash", "One huge hash", 800_000, 200, "HSET hash {key} {value}",
          ["HSET hash {key} {value}"]),
    Shape("zset", "One huge sorted set", 2_500_000, 0, _ZADD, [_ZADD]),
    Shape("queue", "A queue", 200_000, 1000, _PUSH, [_PUSH, "LPOP queue"]),
    Shape("bitmaps", "Bitmaps of 1 MB", 200, 1_000_000,
          writes=[f"SETBIT key:{{key}} {million}{{member}} 1" for million in range(1, 8)]),
    Shape("reload", "A flush and reload", 50_000, 4096, reloads=True),
    Shape("unbroken", "Saves without a pause", 200_000, 1000, order="zipf", pauses=False),
]
