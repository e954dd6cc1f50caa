"""Plays a sequence of keys against a server as an application that caches aside does."""

import contextlib
import mmap
import socket
import subprocess
import tempfile
import zlib
from typing import Callable, Iterator, Sequence

from bench.load import MeasurementFailed
from harness import ROOT

SMALLEST_VALUE, LARGEST_VALUE = 500, 1500
NULL_REPLY = OK_REPLY = 5  # Bytes.


class SteppedClock:
    """The time of the servers that are started with `env`. It moves only when it is told to."""

    def __init__(self, env: dict[str, str], memory: mmap.mmap) -> None:
        self.env = env
        self._memory = memory
        self._ms = 1.8e12
        self.advance(0)

    def advance(self, seconds: float) -> None:
        self._ms += seconds * 1000
        memoryview(self._memory).cast("q")[0] = int(self._ms)


@contextlib.contextmanager
def stepped_clock() -> Iterator[SteppedClock]:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/clock", "w+b", 0) as file:
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", f"{folder}/clock.so",
                        ROOT / "tests/differential/fixed_clock.c"], check=True)
        file.write(bytes(8))
        yield SteppedClock({"LD_PRELOAD": f"{folder}/clock.so", "FIXED_CLOCK": f"{folder}/clock"},
                           mmap.mmap(file.fileno(), 8))


class Replay:
    def __init__(self, keys: Sequence[int]) -> None:
        """Values vary in size, so that neither server's size classes decide the result."""
        self._commands: dict[int, tuple[bytes, bytes, int]] = {}
        for key in set(keys):
            name = b"key:%010d" % key
            size = SMALLEST_VALUE + zlib.crc32(name) % (LARGEST_VALUE - SMALLEST_VALUE + 1)
            value = b"$%d\r\n%s\r\n" % (size, b"v" * size)
            self._commands[key] = (b"*2\r\n$3\r\nGET\r\n$14\r\n%s\r\n" % name,
                                   b"*3\r\n$3\r\nSET\r\n$14\r\n%s\r\n%s" % (name, value),
                                   len(value))
        self.distinct_keys = len(self._commands)

    def misses(self, connection: socket.socket, keys: Sequence[int], batch: int,
               before_batch: Callable[[int], None] = lambda reads: None) -> int:
        """Reads `batch` keys at a time, and writes those that missed before it reads on.

        A key that comes twice in a batch is read once: the second read could not miss.
        """
        misses = 0
        refills: list[bytes] = []
        for start in [*range(0, len(keys), batch), len(keys)]:
            reads = [self._commands[key] for key in dict.fromkeys(keys[start:start + batch])]
            before_batch(min(batch, len(keys) - start))
            connection.sendall(b"".join(refills + [read[0] for read in reads]))
            end = written = OK_REPLY * len(refills)
            replies, refills = b"", []
            for _, refill, hit_bytes in reads:
                if len(replies) < end + NULL_REPLY:
                    replies = _receive(connection, replies, end + NULL_REPLY)
                if replies.startswith(b"$-", end):
                    refills.append(refill)
                    end += NULL_REPLY
                else:
                    end += hit_bytes
            replies = _receive(connection, replies, end)
            if len(replies) != end or replies.count(b"+OK\r\n", 0, written) * OK_REPLY != written:
                raise MeasurementFailed(f"unexpected replies: {replies[:200]!r}")
            misses += len(refills)
        return misses


def _receive(connection: socket.socket, replies: bytes, length: int) -> bytes:
    while len(replies) < length:
        if not (more := connection.recv(1 << 16)):
            raise MeasurementFailed("the server closed the connection")
        replies += more
    return replies
