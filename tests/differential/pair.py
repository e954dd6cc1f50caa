"""The two servers, on one clock that the test moves."""

import collections
import contextlib
import copy
import itertools
import mmap
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional

from differential import departures
from differential.episodes import Episode, Step
from differential.replies import name_of, reduced
from harness import Client, Error, Server, binary, contents, encode, wait_until
from harness.peers import REDIS_7, REDIS_8, flavour_of
from harness.random_commands import Command

START_MS = 1_900_000_000_000
LIMITS = {"hash-max-listpack-entries": 128, "set-max-intset-entries": 512,
          "zset-max-listpack-entries": 128, "list-max-listpack-size": -2,
          "stream-node-max-entries": 100}
CLEAN_SLATE = [["FLUSHALL"], ["SCRIPT", "FLUSH"], ["FUNCTION", "FLUSH"],
               ["ACL", "DELUSER", "ann", "bob"], ["DEBUG", "SET-ACTIVE-EXPIRE", "0"],
               ["HOTKEYS", "STOP"], ["HOTKEYS", "RESET"], ["CONFIG", "RESETSTAT"]]

Facts = dict[Any, Any]


class Difference(NamedTuple):
    name: str  # Of the command, or of what was compared at the end.
    step: int
    ours: Any
    theirs: Any


class PartedWays(Exception):
    """After a known difference the servers hold different data, so the episode cannot go on."""


def first_difference(flavour: str, commands: list[Command], ours: list[Any],
                     theirs: list[Any]) -> Optional[tuple[bytes, Any, Any]]:
    queued: list[Command] = []
    for command, mine, other in zip(commands, ours, theirs):
        if command == [b"EXEC"] and type(mine) is type(other) is list and len(mine) == len(other):
            if found := first_difference(flavour, queued, mine, other):
                return found
        elif other == "QUEUED" == mine:
            queued.append(command)
        elif reduced(command, mine) != reduced(command, other):
            left, right = (reduced(command, departures.shared_part(flavour, command, reply))
                           for reply in (mine, other))
            if left != right and not departures.is_known(flavour, command, mine, other):
                return name_of(departures.inner(command)), left, right
            if departures.parts_ways(command, mine, other) or "QUEUED" in (mine, other):
                raise PartedWays
    return None


def batches(steps: list[Step]) -> Iterator[list[tuple[int, Step]]]:
    """What can be sent at once. Redis 8 drops the error of an AUTH that is behind other replies."""
    def kind(numbered: tuple[int, Step]) -> tuple[int, int]:
        number, step = numbered
        return step.now_ms, number if b"AUTH" in step.commands[0] else -1
    return (list(group) for _, group in itertools.groupby(enumerate(steps), kind))


def counters_of(server: Server) -> Facts:
    info = server.info("stats")
    return {name: info[name] for name in ("keyspace_hits", "keyspace_misses")}


def events_heard(flavour: str, listener: Client) -> Facts:
    """By key. When an expired key or field is noticed is not defined, so that is left out."""
    events = collections.defaultdict(list)
    listener.send("PING")
    while (message := listener.read())[0] != b"pong":
        if message[3] not in (b"expired", b"hexpired"):
            events[message[2]].append(message[3].decode())
    return {key: kept for key in events if (kept := departures.shared_events(flavour, events[key]))}


class Pair:
    def __init__(self, ours: Server, theirs: Server, clock: mmap.mmap) -> None:
        self.servers = ours, theirs
        self._clock = clock
        self.flavour = flavour_of(theirs.program)
        self.now_ms = START_MS
        self.compared = 0
        self.succeeded: set[bytes] = set()
        self.sent: set[bytes] = set()

    def set_clock(self, now_ms: int) -> None:
        self._clock[:] = now_ms.to_bytes(8, "little")
        self.now_ms = max(self.now_ms, now_ms)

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
            try:
                if found := self._compare_replies(episode, clients):
                    return found
            except PartedWays:
                return None
            for name, ours, theirs in self._aftermath(listeners):
                for key in sorted(ours.keys() | theirs.keys()):
                    if ours.get(key) != theirs.get(key):
                        return Difference(name, len(episode.steps) - 1, (key, ours.get(key)),
                                          (key, theirs.get(key)))
        return None

    def _compare_replies(self, episode: Episode, clients: list[Client]) -> Optional[Difference]:
        for steps in batches(episode.steps):
            self.set_clock(steps[0][1].now_ms)
            requests = b"".join(encode(words) for _, step in steps for words in step.commands)
            for client in clients:
                client.socket.sendall(requests)
            for index, step in steps:
                ours, theirs = ([each.read() for _ in step.commands] for each in clients)
                self._note(step.commands, theirs)
                self.compared += len(step.commands)
                if found := first_difference(self.flavour, step.commands, ours, theirs):
                    return Difference(found[0].decode(errors="replace"), index, *found[1:])
        return None

    def _aftermath(self, listeners: list[Client]) -> Iterator[tuple[str, Facts, Facts]]:
        """What must be equal once the commands have run: its name, ours, and Redis's."""
        cowbell, redis = self.servers
        counters = counters_of(cowbell), counters_of(redis)
        kept, flavour = contents(cowbell), self.flavour
        yield ("contents", departures.shared_contents(flavour, copy.deepcopy(kept)),
               departures.shared_contents(flavour, contents(redis)))
        yield ("notifications", events_heard(flavour, listeners[0]),
               events_heard(flavour, listeners[1]))
        if self.flavour == REDIS_7:
            yield "counters", *counters
        cowbell("DEBUG", "LOADAOF")
        yield "contents after replaying the AOF", contents(cowbell), kept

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
def start_pair(reference: Path, **directives: Any) -> Iterator[Pair]:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/clock", "w+b", 0) as file:
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", f"{folder}/clock.so",
                        Path(__file__).with_name("fixed_clock.c")], check=True)
        file.write(START_MS.to_bytes(8, "little"))
        env = {"LD_PRELOAD": f"{folder}/clock.so", "FIXED_CLOCK": f"{folder}/clock", "LC_ALL": "C",
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        events = "KAnoc" if flavour_of(reference) == REDIS_8 else "KAn"
        ours = Server(binary(), env=env, notify_keyspace_events=events, appendonly="yes",
                      appendfsync="no", auto_aof_rewrite_percentage=0, save_stall_timeout=0,
                      **directives)
        # Valkey would rehash until some time has passed, and none does.
        with ours, Server(reference, env=env, notify_keyspace_events=events, activerehashing="no",
                          **directives) as theirs:
            yield Pair(ours, theirs, mmap.mmap(file.fileno(), 8))
