"""A pid namespace with its own /proc, so that discovery finds only what a test starts there."""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence, TypeVar

from harness.waiting import wait_until

T = TypeVar("T")

_CLONE_NEWPID = 0x20000000
_libc = ctypes.CDLL(None, use_errno=True)


def _put_children_in(namespace: str) -> None:
    with open(namespace) as file:
        if _libc.setns(file.fileno(), _CLONE_NEWPID) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")


class Sandbox:
    """It shares the network and the files. Closing it kills all that runs in it."""

    def __init__(self) -> None:
        self._holder = subprocess.Popen(
            ["unshare", "--pid", "--mount-proc", "--kill-child", "bash", "-c",
             "echo; while :; do sleep 1000; done"], stdout=subprocess.PIPE)
        assert self._holder.stdout and self._holder.stdout.readline(), "unshare needs root"
        children = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children")
        self._init = int(wait_until(children.read_text))
        self._prefix = ["nsenter", f"--mount=/proc/{self._init}/ns/mnt"]

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        _put_children_in(f"/proc/{self._init}/ns/pid")
        try:
            yield
        finally:
            _put_children_in("/proc/self/ns/pid")

    def start(self, starter: Callable[..., T], *arguments: Any, prefix: Sequence[str] = (),
              **options: Any) -> T:
        """Calls start_redis, start_agent or the like, so that its process is inside."""
        with self._entered():
            return starter(*arguments, prefix=[*self._prefix, *prefix], **options)

    def again(self, start: Callable[[], T]) -> T:
        """For Server.restart and Agent.start, of one that start() made."""
        with self._entered():
            return start()

    def popen(self, command: Sequence[Any], **options: Any) -> "subprocess.Popen[Any]":
        with self._entered():
            return subprocess.Popen([*self._prefix, *map(os.fspath, command)], **options)

    def close(self) -> None:
        self._holder.kill()
        self._holder.communicate()
