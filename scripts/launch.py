"""What scripts/run does after the build: launch.py BIN_FOLDER [OPTION...]."""

import argparse
import contextlib
import functools
import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import IO, Any, Callable, Iterator, Optional

import redis

DEMO_MEGABYTES = 512
VALUE_BYTES = 1000
BATCH = 500
PATIENCE_SECONDS = 180


class Failed(Exception):
    pass


@contextlib.contextmanager
def running(command: list[str], output: Optional[IO[bytes]]) -> Iterator[None]:
    """Runs a daemon until the block ends, which it enters once the daemon says that it is ready."""
    name = next(Path(word).name for word in command if "/cowbell-" in word)
    with tempfile.TemporaryDirectory() as folder, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(f"{folder}/notify")
        start = command.index("env") + 1
        command = [*command[:start], f"NOTIFY_SOCKET={folder}/notify", *command[start:]]
        # In its own session it gets one signal at Ctrl-C, not two; but sudo needs the terminal.
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                   start_new_session=command[0] != "sudo")
        try:
            while not (select.select([notices], [], [], 0.1)[0]
                       and b"READY=1" in notices.recv(4096)):
                if process.poll() is not None:
                    raise Failed(f"{name} did not start")
            notices.close()
            yield
        finally:
            process.terminate()
            process.wait()


@contextlib.contextmanager
def server_and_agent(programs: Path, folder: Path, port: int, listen: str, directives: list[str],
                     records: bool, output: Optional[IO[bytes]] = None) -> Iterator[None]:
    server = ["env", str(programs / "cowbell-server"), "--bind", "127.0.0.1", "--port", str(port),
              "--dir", str(folder), *directives]
    agent = ["env", str(programs / "cowbell-agent"), "--target", f"redis://127.0.0.1:{port}",
             "--listen", listen, *(["--state-dir", str(folder / "agent")] if records else [])]
    # The probes need privilege; the server does not.
    with running(server, output), running(agent if os.geteuid() == 0 else ["sudo", *agent], output):
        yield


def serve(programs: Path, options: argparse.Namespace, directives: list[str]) -> None:
    options.dir.mkdir(parents=True, exist_ok=True)
    with server_and_agent(programs, options.dir, options.port, options.listen, directives, True):
        print(f"\nServer:      redis://127.0.0.1:{options.port}\n"
              f"Status page: http://{options.listen}/\n"
              f"Metrics:     http://{options.listen}/metrics\nCtrl-C stops both.\n", flush=True)
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        if ended and ended.si_status != 0:
            raise Failed("the server or the agent failed")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as sockets:
        ports = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                 for _ in range(count)]
    return ports


class Load:
    """Pipelined writes of incompressible values, encoded here since redis-py would be the limit."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._replies = self._socket.makefile("rb")
        self._value = b"$%d\r\n%s\r\n" % (VALUE_BYTES, os.urandom(VALUE_BYTES))
        self.keys = 0

    def _set(self, keys: list[int], deadline: bool = False) -> None:
        head = b"*%d\r\n$3\r\nSET\r\n$14\r\nkey:" % (5 if deadline else 3)
        tail = self._value + (b"$2\r\nPX\r\n$3\r\n300\r\n" if deadline else b"")
        self._socket.sendall(b"".join(b"%s%010d\r\n%s" % (head, key, tail) for key in keys))
        for _ in keys:
            if (reply := self._replies.readline()) != b"+OK\r\n":
                raise Failed(f"the server answered a write with {reply!r}")

    def add(self, count: int = BATCH, deadline: bool = False) -> None:
        self._set(list(range(self.keys, self.keys + count)), deadline)
        self.keys += count

    def mix(self) -> None:
        """Overwrites, new keys that evict others, and keys that soon expire."""
        self._set([random.randrange(self.keys) for _ in range(BATCH)])
        self.add(BATCH // 5)
        self.add(BATCH // 10, deadline=True)


def repeat_until(done: Callable[[], Any], step: Callable[[], None], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise Failed(f"gave up waiting for {what}")
        for _ in range(10):
            step()


def ask_agent(listen: str, name: str) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{listen}/api/v1/{name}") as response:
        return json.load(response)[name]


def drive(port: int, listen: str) -> None:
    ask = functools.partial(ask_agent, listen)

    def busy() -> bool:
        activity = ask("targets")[0].get("activity", {})
        return bool(activity.get("evictions_per_second") and activity.get("expiries_per_second"))

    load = Load(port)
    print(f"Loading {DEMO_MEGABYTES} MB ...", flush=True)
    client = redis.Redis("127.0.0.1", port)
    repeat_until(lambda: client.info("stats")["evicted_keys"], load.add, "the cache to fill")
    repeat_until(busy, load.mix, "evictions and expiries")
    print("Saving under writes, with evictions and expiries going on ...\n", flush=True)
    client.bgsave(schedule=False)
    repeat_until(lambda: ask("saves"), load.mix, "the save")


def stall_twice(port: int, listen: str) -> list[str]:
    """Returns the ids of the two stalls. The slow log is off, so it can explain neither."""
    def recorded(cause: str) -> list[Any]:
        return [stall for stall in ask_agent(listen, "stalls") if stall["cause"] == cause]

    print("\nStalling the server with a slow KEYS, and with SIGSTOP ...", flush=True)
    client = redis.Redis("127.0.0.1", port)
    client.config_set("slowlog-log-slower-than", -1)
    client.keys("*0*1*2*3*4*x")
    pid = client.info("server")["process_id"]
    os.kill(pid, signal.SIGSTOP)
    try:
        time.sleep(0.3)
    finally:
        os.kill(pid, signal.SIGCONT)
    repeat_until(lambda: recorded("stopped"), lambda: time.sleep(0.01), "the stalls")
    return [stall["id"] for cause in ("slow_command", "stopped") for stall in recorded(cause)[-1:]]


def demo(programs: Path, directives: list[str]) -> None:
    port, http_port = free_ports(2)
    listen = f"127.0.0.1:{http_port}"
    directives = ["--maxmemory", f"{DEMO_MEGABYTES}mb", "--maxmemory-policy", "allkeys-lru",
                  "--save", "", *directives]
    with tempfile.TemporaryDirectory(prefix="cowbell-demo-") as folder, \
            tempfile.TemporaryFile() as log:
        try:
            with server_and_agent(programs, Path(folder), port, listen, directives, False, log):
                drive(port, listen)
                report = [str(programs / "cowbell"), "report", "--agent", listen]
                subprocess.run([*report, "--last", "5"], check=True)
                for stall in stall_twice(port, listen):
                    print(flush=True)
                    subprocess.run([*report, "--stall", stall], check=True)
        except Exception:
            log.seek(0)
            sys.stderr.buffer.write(log.read())
            raise


def main() -> None:
    parser = argparse.ArgumentParser("scripts/run", allow_abbrev=False)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--demo", action="store_true")
    parser.add_argument("--port", type=int, default=6379)
    parser.add_argument("--listen", default="127.0.0.1:19121")
    parser.add_argument("--dir", type=Path, default=Path(__file__).resolve().parents[1] / "data")
    options, directives = parser.parse_known_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        if options.demo:
            demo(options.programs, directives)
        else:
            serve(options.programs, options, directives)
    except KeyboardInterrupt:
        sys.exit(130 if options.demo else 0)
    except (Failed, OSError, redis.RedisError, subprocess.CalledProcessError) as error:
        sys.exit(f"scripts/run: {error}")


if __name__ == "__main__":
    main()
