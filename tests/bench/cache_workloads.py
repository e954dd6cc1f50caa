"""Sequences of keys for a cache to serve: public traces, and generated ones.

The adaptive policy's constants were chosen on TUNED. HELD_OUT was named before that, and no
constant may be chosen by its results.
"""

import itertools
import lzma
import os
import random
import sys
from array import array
from pathlib import Path
from typing import Callable, Optional

TRACES_VARIABLE = "COWBELL_TRACES"
TRACE_REQUESTS = 900_000
GENERATED_REQUESTS = 400_000

Workload = Callable[[], Optional[list[int]]]  # None if it is a trace that is not to be had.


def trace(name: str) -> Workload:
    """From the cache2k benchmark (headissue GmbH, Jens Wilke; CC BY 4.0)."""
    def read() -> Optional[list[int]]:
        folder = os.environ.get(TRACES_VARIABLE)
        if not folder:
            return None
        with lzma.open(Path(folder) / f"{name}.trace.xz") as file:
            keys = array("I", file.read(4 * TRACE_REQUESTS))
        if sys.byteorder == "little":
            keys.byteswap()
        return keys.tolist()
    return read


def _draw(chance: random.Random, keys: int, exponent: float, count: int) -> list[int]:
    sums = list(itertools.accumulate(rank ** -exponent for rank in range(1, keys + 1)))
    return chance.choices(range(keys), cum_weights=sums, k=count)


def zipf(seed: int, keys: int, exponent: float) -> Workload:
    return lambda: _draw(random.Random(seed), keys, exponent, GENERATED_REQUESTS)


def scan(seed: int, keys: int, exponent: float, every: int, length: int) -> Workload:
    """Zipf, with a run of `length` keys that are never seen again at the end of each `every`."""
    def make() -> list[int]:
        fresh = itertools.count(keys)
        drawn = _draw(random.Random(seed), keys, exponent, GENERATED_REQUESTS)
        return [next(fresh) if at % every >= every - length else key
                for at, key in enumerate(drawn)]
    return make


def loop(seed: int, keys: int, exponent: float, length: int, share: float) -> Workload:
    """A `share` of the requests go round `length` keys in order, and the rest are Zipf."""
    def make() -> list[int]:
        chance = random.Random(seed)
        turning = itertools.cycle(range(keys, keys + length))
        return [next(turning) if chance.random() < share else key
                for key in _draw(chance, keys, exponent, GENERATED_REQUESTS)]
    return make


def shift(seed: int, keys: int, exponent: float, every: int) -> Workload:
    """Zipf, with the ranks dealt afresh after each `every` requests."""
    def make() -> list[int]:
        chance = random.Random(seed)
        requests: list[int] = []
        while len(requests) < GENERATED_REQUESTS:
            by_rank = chance.sample(range(keys), keys)
            requests += (by_rank[rank] for rank in _draw(chance, keys, exponent, every))
        return requests[:GENERATED_REQUESTS]
    return make


TUNED = {
    "web07": trace("web07"),
    "orm-busy": trace("orm-busy"),
    "zipf-a": zipf(1, 50_000, 0.9),
    "scan-a": scan(2, 20_000, 0.8, every=40_000, length=6_000),
    "loop-a": loop(3, 30_000, 0.9, length=4_000, share=0.5),
    "shift-a": shift(4, 40_000, 0.9, every=50_000),
}
HELD_OUT = {
    "web12": trace("web12"),
    "orm-night": trace("orm-night"),
    "zipf-b": zipf(11, 80_000, 1.05),
    "scan-b": scan(12, 30_000, 1.0, every=15_000, length=1_500),
    "loop-b": loop(13, 25_000, 0.7, length=7_000, share=0.7),
    "shift-b": shift(14, 60_000, 1.0, every=25_000),
}
