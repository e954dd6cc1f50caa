"""The two servers, on one clock that the test moves."""

import contextlib
import itertools
import mmap
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional

from differential.episodes import Episode
from differential.replies import name_of, reduced
from harness import Error, Server, binary, contents, encode, redis_binary
from harness.random_commands import Command

START_MS = 1_900_000_000_000
LIMITS = {"hash-max-listpack-entries": 128, "set-max-intset-entries": 512,
          "zset-max-listpack-entries": 128, "list-max-listpack-size": -2,
          "stream-node-max-entries": 100}
CLEAN_SLATE = [["FLUSHALL"], ["SCRIPT", "FLUSH"], ["FUNCTION", "FLUSH"],
               ["ACL", "DELUSER", "ann", "bob"], ["DEBUG", "SET-ACTIVE-EXPIRE", "0"]]


class Difference(NamedTuple):
    name: str  # The command, or "contents".
    step: int
    ours: Any
    theirs: Any


def first_difference(commands: list[Command], ours: list[Any],
                     theirs: list[Any]) -> Optional[tuple[bytes, Any, Any]]:
    queued: list[Command] = []
    for command, mine, other in zip(commands, ours, theirs):
        if command == [b"EXEC"] and type(mine) is type(other) is list and len(mine) == len(other):
            if found := first_difference(queued, mine, other):
                return found
        elif reduced(command, mine) != reduced(command, other):
            return name_of(command), reduced(command, mine), reduced(command, other)
        elif other == "QUEUED":
            queued.append(command)
    return None


class Pair:
    def __init__(self, ours: Server, theirs: Server, clock: mmap.mmap) -> None:
        self.servers = ours, theirs
        self._clock = clock
        self.now_ms = START_MS
        self.succeeded: set[bytes] = set()
        self.sent: set[bytes] = set()

    def run(self, episode: Episode) -> Optional[Difference]:
        limits = [["CONFIG", "SET", name, str(4 if episode.small_limits else usual)]
                  for name, usual in LIMITS.items()]
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(server.client(episode.protocol, exact_nulls=True))
                       for server in self.servers]
            for client in clients:
                client.pipeline(CLEAN_SLATE + limits)
            for now_ms, group in itertools.groupby(enumerate(episode.steps), lambda s: s[1].now_ms):
                self._clock[:] = now_ms.to_bytes(8, "little")
                self.now_ms = max(self.now_ms, now_ms)
                steps = list(group)
                requests = b"".join(encode(words) for _, step in steps for words in step.commands)
                for client in clients:
                    client.socket.sendall(requests)
                for index, step in steps:
                    ours, theirs = ([each.read() for _ in step.commands] for each in clients)
                    self._note(step.commands, theirs)
                    if found := first_difference(step.commands, ours, theirs):
                        return Difference(found[0].decode(errors="replace"), index, *found[1:])
        return self._compare_contents(len(episode.steps) - 1)

    def _note(self, commands: list[Command], replies: list[Any]) -> None:
        for command, reply in zip(commands, replies):
            name = name_of(command)
            self.sent.add(name)
            if type(reply) is not Error:
                self.succeeded.add(name)

    def _compare_contents(self, step: int) -> Optional[Difference]:
        ours, theirs = map(contents, self.servers)
        for key in sorted(ours.keys() | theirs.keys()):
            if ours.get(key) != theirs.get(key):
                return Difference("contents", step, (key, ours.get(key)), (key, theirs.get(key)))
        return None

    def shrink(self, episode: Episode, found: Difference) -> tuple[Episode, Difference]:
        """Drops every step that the difference does not need."""
        steps = episode.steps[:found.step + 1]
        size = len(steps)
        while size > 1:
            size = (size + 1) // 2
            for start in reversed(range(0, len(steps), size)):
                fewer = steps[:start] + steps[start + size:]
                again = self.run(episode._replace(steps=fewer)) if fewer else None
                if again and again.name == found.name:
                    steps, found = fewer, again
        return episode._replace(steps=steps[:found.step + 1]), found


@contextlib.contextmanager
def start_pair() -> Iterator[Pair]:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/clock", "w+b", 0) as file:
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", f"{folder}/clock.so",
                        Path(__file__).with_name("fixed_clock.c")], check=True)
        file.write(START_MS.to_bytes(8, "little"))
        env = {"LD_PRELOAD": f"{folder}/clock.so", "FIXED_CLOCK": f"{folder}/clock", "LC_ALL": "C",
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        with Server(binary(), env=env) as ours, Server(redis_binary(), env=env) as theirs:
            yield Pair(ours, theirs, mmap.mmap(file.fileno(), 8))
