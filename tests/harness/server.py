"""A server process: Cowbell, Redis, or anything else that is called as redis-server is."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence, Union

from harness.client import Client
from harness.places import free_port
from harness.resp import Argument, Error
from harness.waiting import wait_until


class ServerExited(Exception):
    """The server ended when it should have been starting. The message holds its log."""


def lives_in_group(pid: int, group: int) -> bool:
    """A zombie does not count, since it has closed its files."""
    try:
        state, _, its_group, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state not in "ZX" and int(its_group) == group


class Server:
    """Listens on a free loopback port, and keeps its data in `dir`.

    Keywords are directives, with `_` for `-`: `Server(path, maxmemory="10mb", appendonly="yes")`.
    A list gives several words, and None drops one of the defaults (no save points, DEBUG enabled).
    `prefix` is a command to run the server under, such as `prlimit`; it must exec the server.
    The variable COWBELL_IO_THREADS gives every Cowbell that many threads, unless a test chooses.
    """

    def __init__(self, program: Union[str, Path], *, config: Optional[Path] = None,
                 prefix: Sequence[str] = (), env: Optional[Mapping[str, str]] = None,
                 **directives: Any) -> None:
        self.program = Path(program)
        self._home = Path(tempfile.mkdtemp(prefix="cowbell-test-"))
        self.dir = Path(directives.pop("dir", self._home / "data"))
        self.dir.mkdir(exist_ok=True)
        self.port: int = directives.pop("port", None) or free_port()
        self.directives: dict[str, Any] = {
            "port": self.port, "bind": "127.0.0.1", "dir": self.dir, "save": "",
            "enable_debug_command": "yes", **directives}
        if self.program.name == "cowbell-server" and (threads := os.getenv("COWBELL_IO_THREADS")):
            self.directives.setdefault("io_threads", threads)
        self._command = [*prefix, str(program), *([str(config)] if config else [])]
        self._env = {**os.environ, **(env or {})}
        self._clients: list[Client] = []
        self._shared: Optional[Client] = None
        self._process: Optional[subprocess.Popen[bytes]] = None

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        assert self._process, "the server was never started"
        return self._process

    @property
    def pid(self) -> int:
        return self.process.pid

    def children(self) -> list[int]:
        text = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [int(pid) for pid in text.split()]

    def child(self) -> int:
        """The pid of its only child."""
        pid, = self.children()
        return pid

    @property
    def started(self) -> bool:
        return self._process is not None

    @property
    def running(self) -> bool:
        return self.started and self.process.poll() is None

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def log(self) -> str:
        """What it has printed, over all its runs."""
        return (self._home / "log").read_text(errors="replace")

    def start(self, wait: bool = True, **directives: Any) -> "Server":
        """Starts it with these directives changed, and waits until it has loaded its data."""
        assert not self.running
        self.directives.update(directives)
        command = list(self._command)
        for name, value in self.directives.items():
            if value is not None:
                words = value if isinstance(value, (list, tuple)) else [value]
                command += ["--" + name.replace("_", "-"), *map(str, words)]
        with open(self._home / "log", "ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self._home, env=self._env, stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, start_new_session=True)
        if wait:
            wait_until(self._is_ready, f"{self.program.name} to start")
        return self

    def _is_ready(self) -> bool:
        if not self.running:
            raise ServerExited(f"exit status {self.process.returncode}:\n{self.log()}")
        try:
            with Client.connect(self.port) as client:
                reply = client.reply("DBSIZE")
                if str(reply).startswith("NOAUTH") and self.directives.get("requirepass"):
                    client.reply("AUTH", self.directives["requirepass"])
                    reply = client.reply("DBSIZE")
        except ConnectionError:
            return False
        return not (isinstance(reply, Error) and reply.startswith("LOADING"))

    def client(self, protocol: int = 2, db: int = 0, auth: bool = True, **options: Any) -> Client:
        """A new connection, closed when the server ends. Options go to Client.connect."""
        client = Client.connect(self.port, **options)
        self._clients.append(client)
        if auth and self.directives.get("requirepass"):
            client("AUTH", self.directives["requirepass"])
        if protocol != 2:
            client("HELLO", protocol)
        if db:
            client("SELECT", db)
        return client

    @property
    def shared(self) -> Client:
        """The connection that calling the server, and `info`, use."""
        if self._shared is None:
            self._shared = self.client()
        return self._shared

    def __call__(self, *command: Argument) -> Any:
        return self.shared(*command)

    def info(self, *sections: str) -> dict[str, Any]:
        return self.shared.info(*sections)

    def wait_for_exit(self) -> int:
        status = self.process.wait(60)
        for client in self._clients:
            client.close()
        self._clients.clear()
        self._shared = None
        return status

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.wait_for_exit()

    def kill(self) -> None:
        """Sends SIGKILL to it and to the children that it forked."""
        if self.running:
            children = self.children()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            # One that was only just forked holds the port and the locks that a restart needs.
            wait_until(lambda: not any(lives_in_group(child, self.pid) for child in children),
                       "its children to end")
        self.wait_for_exit()

    def restart(self, kill: bool = False, **directives: Any) -> "Server":
        """Starts it again on the same port and folder."""
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start(**directives)

    def close(self) -> None:
        """Kills it and removes its temporary folder."""
        if self.started:
            self.kill()
        shutil.rmtree(self._home, ignore_errors=True)

    def __enter__(self) -> "Server":
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
