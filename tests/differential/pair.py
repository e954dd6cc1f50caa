"""The two servers, on one clock that the test moves."""

import collections
import contextlib
import itertools
import mmap
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional

from differential.episodes import Episode
from differential.replies import name_of, reduced
from harness import Client, Error, Server, binary, contents, encode, wait_until
from harness.random_commands import Command

START_MS = 1_900_000_000_000
LIMITS = {"hash-max-listpack-entries": 128, "set-max-intset-entries": 512,
          "zset-max-listpack-entries": 128, "list-max-listpack-size": -2,
          "stream-node-max-entries": 100}
CLEAN_SLATE = [["FLUSHALL"], ["SCRIPT", "FLUSH"], ["FUNCTION", "FLUSH"],
               ["ACL", "DELUSER", "ann", "bob"], ["DEBUG", "SET-ACTIVE-EXPIRE", "0"],
               ["CONFIG", "RESETSTAT"]]

Facts = dict[Any, Any]


class Difference(NamedTuple):
    name: str  # Of the command, or of what was compared at the end.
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


def counters_of(server: Server) -> Facts:
    info = server.info("stats")
    return {name: info[name] for name in ("keyspace_hits", "keyspace_misses")}


def events_heard(listener: Client) -> Facts:
    """By key. When a due key is noticed is not defined, so its expiry is left out."""
    events = collections.defaultdict(list)
    listener.send("PING")
    while (message := listener.read())[0] != b"pong":
        if message[3] != b"expired":
            events[message[2]].append(message[3].decode())
    return events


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
        for server in self.servers:
            server.shared.pipeline(CLEAN_SLATE + limits)
        # Keeps the log as short as the episode, since it is about to be replayed.
        cowbell = self.servers[0]
        cowbell("BGREWRITEAOF")
        wait_until(lambda: bool(cowbell.info("persistence")["aof_rewrite_in_progress"] == 0))

        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(server.client(episode.protocol, exact_nulls=True))
                       for server in self.servers]
            listeners = [stack.enter_context(server.client()) for server in self.servers]
            for listener in listeners:
                listener("PSUBSCRIBE", "__keyspace@*")
            if found := self._compare_replies(episode, clients):
                return found
            for name, ours, theirs in self._aftermath(listeners):
                for key in sorted(ours.keys() | theirs.keys()):
                    if ours.get(key) != theirs.get(key):
                        return Difference(name, len(episode.steps) - 1, (key, ours.get(key)),
                                          (key, theirs.get(key)))
        return None

    def _compare_replies(self, episode: Episode, clients: list[Client]) -> Optional[Difference]:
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
        return None

    def _aftermath(self, listeners: list[Client]) -> Iterator[tuple[str, Facts, Facts]]:
        """What must be equal once the commands have run: its name, ours, and Redis's."""
        cowbell, redis = self.servers
        counters = counters_of(cowbell), counters_of(redis)
        expected = contents(redis)
        yield "contents", contents(cowbell), expected
        yield "notifications", events_heard(listeners[0]), events_heard(listeners[1])
        yield "counters", *counters
        cowbell("DEBUG", "LOADAOF")
        yield "contents after replaying the AOF", contents(cowbell), expected

    def _note(self, commands: list[Command], replies: list[Any]) -> None:
        for command, reply in zip(commands, replies):
            name = name_of(command)
            self.sent.add(name)
            if type(reply) is not Error:
                self.succeeded.add(name)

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
def start_pair(reference: Path) -> Iterator[Pair]:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/clock", "w+b", 0) as file:
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", f"{folder}/clock.so",
                        Path(__file__).with_name("fixed_clock.c")], check=True)
        file.write(START_MS.to_bytes(8, "little"))
        env = {"LD_PRELOAD": f"{folder}/clock.so", "FIXED_CLOCK": f"{folder}/clock", "LC_ALL": "C",
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        ours = Server(binary(), env=env, notify_keyspace_events="KAn", appendonly="yes",
                      appendfsync="no", auto_aof_rewrite_percentage=0)
        with ours, Server(reference, env=env, notify_keyspace_events="KAn") as theirs:
            yield Pair(ours, theirs, mmap.mmap(file.fileno(), 8))
