"""Runs the load generator."""

import json
import os
import subprocess
from typing import Any, NamedTuple

from harness import Server, build_folder

CPUS = sorted(os.sched_getaffinity(0))
SERVER_CPU, LOAD_CPU = CPUS[0], CPUS[-1]

SET = "SET key:{key} {value}"
GET = "GET key:{key}"


class MeasurementFailed(Exception):
    pass


class Lap(NamedTuple):
    seconds: float
    own_cpu_seconds: float
    server_cpu_seconds: float
    longest_wait_ms: float
    requests: int
    misses: int

    @property
    def thousands_per_cpu_second(self) -> float:
        return self.requests / self.server_cpu_seconds / 1000


class Load:
    """Starts at once. Keywords are cowbell-load's options, with `_` for `-`."""

    def __init__(self, server: Server, *commands: str, **options: Any) -> None:
        words = ["taskset", "-c", str(LOAD_CPU), str(build_folder() / "tests/bin/cowbell-load")]
        for command in commands:
            words += ["--command", command]
        for name, value in {"port": server.port, "server_pid": server.pid, **options}.items():
            words += ["--" + name.replace("_", "-"), str(value)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True,
                                         errors="replace")
        self._read_line()

    def _read_line(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return str(line)
        raise MeasurementFailed(self._process.communicate()[1].strip())

    def lap(self) -> Lap:
        """What happened since the previous lap."""
        assert self._process.stdin
        if self._process.poll() is None:
            print(file=self._process.stdin, flush=True)
        return self.wait()

    def wait(self) -> Lap:
        """The last lap of a load that has a limit."""
        return Lap(**json.loads(self._read_line()))

    def stop(self) -> Lap:
        """The last lap, with the batches that were in flight."""
        output, errors = self._process.communicate()
        if self._process.returncode:
            raise MeasurementFailed(errors.strip())
        return Lap(**json.loads(output))

    def __enter__(self) -> "Load":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()


def drive(server: Server, *commands: str, **options: Any) -> Lap:
    with Load(server, *commands, **options) as load:
        return load.wait()


def fill(server: Server, keys: int, command: str = SET, **options: Any) -> Lap:
    """Sends the command once for each key."""
    return drive(server, command, order="sequential", keys=keys, requests=keys, connections=4,
                 pipeline=64, **options)


def prober(server: Server) -> Load:
    """A client that asks for almost nothing, once a millisecond, to see how long it waits."""
    return Load(server, "GET probe", rate=1000, pipeline=8)


def expect_keys(server: Server, keys: int) -> None:
    if (held := server("DBSIZE")) != keys:
        raise MeasurementFailed(f"{server.program} holds {held} keys instead of {keys}")
