"""One group's run: its servers, their turns and the samples taken."""

import contextlib
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Optional, Sequence

from bench.load import SERVER_CPU
from bench.rows import Row, Samples
from harness import Server


class Run:
    def __init__(self, programs: Mapping[str, Path], wanted: Sequence[Row],
                 settings: "Settings") -> None:
        self.programs = programs  # By name; Cowbell is the first, if it takes part.
        self.settings = settings
        self.rounds = range(settings.rounds)
        self.samples: dict[str, Samples] = {row.name: {} for row in wanted}
        self._began = time.monotonic()

    def count(self, full: int) -> int:
        return max(1, round(full * self.settings.scale))

    def seconds(self, full: float) -> float:
        return full * min(1, max(0.03, self.settings.scale))

    def wants(self, *rows: Row) -> bool:
        return any(row.name in self.samples for row in rows)

    def progress(self, text: str) -> None:
        print(f"  {time.monotonic() - self._began:5.0f} s  {text}", file=sys.stderr, flush=True)

    def record(self, row: Row, server: str, value: float) -> None:
        if self.wants(row):
            self.samples[row.name].setdefault(server, []).append(round(value, 5))
            self.progress(f"{row.name:28} {server:14} {value:.4g}")

    @contextlib.contextmanager
    def servers(self, names: Optional[Sequence[str]] = None, pinned: bool = True,
                **directives: Any) -> Iterator[dict[str, Server]]:
        """Fresh servers. One that forks must not be pinned, or its child would share its core."""
        prefix = ["taskset", "-c", str(SERVER_CPU)] if pinned else []
        with contextlib.ExitStack() as stack:
            servers = {name: stack.enter_context(Server(self.programs[name], prefix=prefix,
                                                        enable_debug_command=None, **directives))
                       for name in (self.programs if names is None else names)}
            try:
                yield servers
            finally:
                for name, server in servers.items():
                    if status := server.process.poll():
                        self.progress(f"{name} ended with status {status}:\n{server.log()[-4000:]}")

    @property
    def subject(self) -> str:
        """The server for a group that needs only one."""
        return next(iter(self.programs))


def turns(servers: Mapping[str, Server], round_: int = 0) -> Iterator[tuple[str, Server]]:
    """Each server with the others stopped, so that none does its upkeep in another's time.

    Each round begins with a different one.
    """
    names = list(servers)
    first = round_ % max(1, len(names))
    for name in names[first:] + names[:first]:
        for other, server in servers.items():
            os.kill(server.pid, signal.SIGCONT if other == name else signal.SIGSTOP)
        yield name, servers[name]


@dataclass(frozen=True)
class Settings:
    scale: float = 1
    rounds: int = 3
    soak_seconds: float = 1200
    stock_config: Path = Path("/etc/redis/redis.conf")


class Group(NamedTuple):
    name: str
    title: str
    rows: Sequence[Row]
    measure: Callable[[Run], None]
    by_default: bool = True
