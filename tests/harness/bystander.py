"""A client that asks again and again, and so knows how long a server kept its clients waiting."""

import socket
import struct
import threading
import time
from typing import NamedTuple, Sequence

from harness.resp import Argument, encode

SO_TIMESTAMPNS = 35


class Wait(NamedTuple):
    """In Unix seconds. The server stopped serving between the first two."""
    earliest: float
    asked: float
    answered: float


class Bystander:
    """The kernel stamps each reply as it arrives, so this process's own delays lengthen no wait.

    A reply of BUSY is no answer.
    """

    def __init__(self, port: int, command: Sequence[Argument] = ("PING",), pause: float = 0.002,
                 shortest: float = 0) -> None:
        self.waits: list[Wait] = []
        self.asking = threading.Lock()  # Whoever holds it keeps this client from asking.
        self._request = encode(command)
        self._pause = pause
        self._shortest = shortest
        self._socket = socket.create_connection(("127.0.0.1", port), 120)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._answered = self._ask()[1]

    def _ask(self) -> tuple[float, float]:
        asked = 0.0
        while True:
            self._socket.sendall(self._request)
            asked = asked or time.time()
            reply, notes, _, _ = self._socket.recvmsg(4096, 64)
            if not reply.startswith(b"-BUSY"):
                break
            time.sleep(self._pause)
        # The kernel begins to stamp a moment after it is asked to.
        seconds, nanoseconds = struct.unpack("ll", notes[0][2]) if notes else (time.time(), 0)
        return asked, seconds + nanoseconds / 1e9

    def _run(self) -> None:
        while not self._stopping.wait(self._pause):
            with self.asking:
                asked, answered = self._ask()
            if answered - self._answered >= self._shortest:
                self.waits.append(Wait(self._answered, min(asked, answered), answered))
            self._answered = answered

    def __enter__(self) -> "Bystander":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._socket.close()
