"""A place to run shell commands as root: this machine, or a guest (tests/guest)."""

import contextlib
import os
import socket
import subprocess
from abc import ABC, abstractmethod

from harness.places import build_folder

_STATUS = "\n--- exit status "


class CommandFailed(Exception):
    """The message holds what the command printed."""


class Process:
    """A running command. Its standard input, output and error are one socket."""

    def __init__(self, machine: "Machine", command: str) -> None:
        self.machine = machine
        self.socket = machine.open_shell()
        self.socket.settimeout(240)
        self.socket.sendall(f"echo $$; exec 2>&1; exec {command}\n".encode())
        # A byte at a time, so that what follows stays in the socket for whoever reads it.
        line = b""
        while not line.endswith(b"\n"):
            if not (byte := self.socket.recv(1)):
                raise ConnectionError("the shell did not answer")
            line += byte
        self.pid = int(line)
        self._reader = self.socket.makefile(errors="replace")
        self._ended = False

    def write_line(self, line: str) -> None:
        self.socket.sendall(line.encode() + b"\n")

    def read_line(self) -> str:
        if not (line := self._reader.readline()):
            raise EOFError(f"process {self.pid} has ended")
        return line.rstrip("\n")

    def read_to_end(self) -> str:
        """What it prints until it ends."""
        output = self._reader.read()
        self.close()
        return output

    def kill(self, signal: str = "KILL") -> str:
        """Signals it, waits for its end, and returns what it printed that was not yet read."""
        if self._ended:
            return ""
        self.machine.run(f"kill -{signal} {self.pid}", check=False)
        with contextlib.suppress(ConnectionResetError):
            return self.read_to_end()
        self.close()
        return ""

    def close(self) -> None:
        self._ended = True
        self._reader.close()
        self.socket.close()


class Machine(ABC):
    """The programs of the build, and those of its tests, are on its PATH."""

    def __init__(self) -> None:
        self.spawned: list[Process] = []

    @abstractmethod
    def open_shell(self) -> socket.socket:
        """A connection to the standard input and output of a new shell."""

    def spawn(self, command: str) -> Process:
        """Starts a simple command, which takes the shell's place and so has Process.pid."""
        self.spawned.append(Process(self, command))
        return self.spawned[-1]

    def run(self, script: str, check: bool = True) -> str:
        """Runs a shell script to its end, and returns what it printed, less the last newline."""
        with self.open_shell() as shell:
            shell.settimeout(240)
            shell.sendall(f"(set -e\n{script}\n) 2>&1 </dev/null; echo '{_STATUS}'$?\n".encode())
            received = ""
            with shell.makefile(errors="replace") as reader:
                while _STATUS not in received:
                    if not (line := reader.readline()):
                        raise ConnectionError(f"the shell ended during {script}: {received}")
                    received += line
        output, _, status = received.rpartition(_STATUS)
        if check and int(status) != 0:
            raise CommandFailed(f"{script} ended with status {int(status)}:\n{output}")
        return output.removesuffix("\n")

    def kill_spawned(self, keep: int = 0) -> None:
        """Kills what spawn() started, but for the first `keep`."""
        while len(self.spawned) > keep:
            self.spawned.pop().kill()


class Host(Machine):
    """This machine, through sudo unless the tests run as root."""

    def __init__(self) -> None:
        super().__init__()
        self._shells: list[subprocess.Popen[bytes]] = []

    def open_shell(self) -> socket.socket:
        build = build_folder()
        path = f"PATH={build}/bin:{build}/tests/bin:{os.environ['PATH']}:/usr/sbin"
        ours, theirs = socket.socketpair()
        with theirs:
            self._shells.append(subprocess.Popen(
                [*([] if os.geteuid() == 0 else ["sudo"]), "env", path, "sh"],
                stdin=theirs.fileno(), stdout=theirs.fileno()))
        return ours

    def close(self) -> None:
        self.kill_spawned()
        for shell in self._shells:
            shell.wait()
