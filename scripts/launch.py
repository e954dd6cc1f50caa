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
SET_MEMBERS = 1_000_000
PATIENCE_SECONDS = 180


class Failed(Exception):
    pass


@contextlib.contextmanager
def running(command: list[str], output: Optional[IO[bytes]]) -> Iterator[None]:
    """Runs a daemon until the block ends, which it enters once the daemon says that it is ready."""
    start = command.index("env") + 1
    name = Path(command[start]).name
    with tempfile.TemporaryDirectory() as folder, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(f"{folder}/notify")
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
def server_and_agent(program: Path, programs: Path, folder: Path, port: int, listen: str,
                     directives: list[str], records: bool,
                     output: Optional[IO[bytes]] = None) -> Iterator[None]:
    server = ["env", str(program), "--bind", "127.0.0.1", "--port", str(port),
              "--dir", str(folder), *directives]
    agent = ["env", str(programs / "cowbell-agent"), "--target", f"redis://127.0.0.1:{port}",
             "--listen", listen, *(["--state-dir", str(folder / "agent")] if records else [])]
    # The probes need privilege; the server does not.
    with running(server, output), running(agent if os.geteuid() == 0 else ["sudo", *agent], output):
        yield


def serve(programs: Path, options: argparse.Namespace, directives: list[str]) -> None:
    options.dir.mkdir(parents=True, exist_ok=True)
    with server_and_agent(programs / "cowbell-server", programs, options.dir, options.port,
                          options.listen, directives, True):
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

    def _set(self, keys: list[int], expiring: bool = False) -> None:
        head = b"*%d\r\n$3\r\nSET\r\n$14\r\nkey:" % (5 if expiring else 3)
        tail = self._value + (b"$2\r\nPX\r\n$3\r\n300\r\n" if expiring else b"")
        self._socket.sendall(b"".join(b"%s%010d\r\n%s" % (head, key, tail) for key in keys))
        for _ in keys:
            if (reply := self._replies.readline()) != b"+OK\r\n":
                raise Failed(f"the server answered a write with {reply!r}")

    def add(self, count: int = BATCH, expiring: bool = False) -> None:
        self._set(list(range(self.keys, self.keys + count)), expiring)
        self.keys += count

    def mix(self) -> None:
        """Overwrites, new keys that evict others, and keys that soon expire."""
        self._set([random.randrange(self.keys) for _ in range(BATCH)])
        self.add(BATCH // 5)
        self.add(BATCH // 10, expiring=True)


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
    print("Saving under writes, with evictions and expiries going on ...", flush=True)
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


@contextlib.contextmanager
def temporary_pair(program: Path, programs: Path,
                   directives: list[str]) -> Iterator[tuple[int, str]]:
    """Yields the server's port and the agent's address. Their logs are shown only on a failure."""
    port, http_port = free_ports(2)
    listen = f"127.0.0.1:{http_port}"
    with tempfile.TemporaryDirectory(prefix="cowbell-demo-") as folder, \
            tempfile.TemporaryFile() as log:
        try:
            with server_and_agent(program, programs, Path(folder), port, listen,
                                  ["--save", "", *directives], False, log):
                yield port, listen
        except Exception:
            log.seek(0)
            sys.stderr.buffer.write(log.read())
            raise


def report(programs: Path, listen: str, *options: str) -> None:
    print(flush=True)
    subprocess.run([programs / "cowbell", "report", "--agent", listen, *options], check=True)


def demo(programs: Path, directives: list[str]) -> None:
    cache = ["--maxmemory", f"{DEMO_MEGABYTES}mb", "--maxmemory-policy", "allkeys-lru"]
    with temporary_pair(programs / "cowbell-server", programs,
                        [*cache, *directives]) as (port, listen):
        drive(port, listen)
        report(programs, listen, "--last", "5")
        for stall in stall_twice(port, listen):
            report(programs, listen, "--stall", stall)


def expire_a_big_set(port: int, listen: str) -> str:
    """Returns the id of the stall, which no command causes and so no slow log shows."""
    client = redis.Redis("127.0.0.1", port)
    print(f"Redis {client.info('server')['redis_version']}, unmodified: "
          f"a set of {SET_MEMBERS:,} members is about to expire ...", flush=True)
    for first in range(0, SET_MEMBERS, BATCH):
        client.eval("for i = ARGV[1], ARGV[2] do redis.call('SADD', KEYS[1], 'user:' .. i) end",
                    1, "visitors", first, first + BATCH - 1)
    client.slowlog_reset()
    client.pexpire("visitors", 200)

    def stalls() -> list[Any]:
        return [stall for stall in ask_agent(listen, "stalls") if stall["cause"] == "expiry"]

    repeat_until(stalls, lambda: time.sleep(0.01), "the stall")
    print(f"Its slow log has {client.slowlog_len()} entries. Cowbell's agent says:")
    return str(stalls()[0]["id"])


def demo_redis(programs: Path, directives: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Debian's redis-server package is this link, and a service that would take port 6379.
        program = Path(folder) / "redis-server"
        program.symlink_to("/usr/bin/redis-check-rdb")
        with temporary_pair(program, programs,
                            ["--supervised", "systemd", *directives]) as (port, listen):
            report(programs, listen, "--stall", expire_a_big_set(port, listen))


def main() -> None:
    parser = argparse.ArgumentParser("scripts/run", allow_abbrev=False)
    parser.add_argument("programs", type=Path)
    demos = parser.add_mutually_exclusive_group()
    demos.add_argument("--demo", action="store_const", const=demo)
    demos.add_argument("--demo-redis", action="store_const", const=demo_redis, dest="demo")
    parser.add_argument("--port", type=int, default=6379)
    parser.add_argument("--listen", default="127.0.0.1:19121")
    parser.add_argument("--dir", type=Path, default=Path(__file__).resolve().parents[1] / "data")
    options, directives = parser.parse_known_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        if options.demo:
            options.demo(options.programs, directives)
        else:
            serve(options.programs, options, directives)
    except KeyboardInterrupt:
        sys.exit(130 if options.demo else 0)
    except (Failed, OSError, redis.RedisError, subprocess.CalledProcessError) as error:
        sys.exit(f"scripts/run: {error}")


if __name__ == "__main__":
    main()
