"""An episode is a seeded run of commands, on empty servers, that dwells on a few families."""

import random
from typing import Collection, NamedTuple, Sequence

from differential.departures import RELAYS, field_expiry_times, is_avoided
from differential.replies import reducer_for
from harness.peers import REDIS_7, VALKEY
from harness.random_commands import Command, Generator
from harness.random_commands.generator import DATA_OF, SESSIONS_OF

LENGTH = 1000
GARBLED_SHARE = 0.12
# In the peers a write can still find a field that has expired, until a read has come across it.
COLLECT_FIELDS = [[b"HRANDFIELD", b"timed:%d" % number] for number in range(2)]
# Nor does a read reclaim them in Valkey, where a hash that had no others would go on existing.
KEEP_HASHES = [[b"HSET", b"timed:%d" % number, b"lasting", b"1"] for number in range(2)]


class Step(NamedTuple):
    now_ms: int
    commands: list[Command]


class Episode(NamedTuple):
    seed: int
    protocol: int
    small_limits: bool  # Whether values leave their compact encodings after a few elements.
    steps: list[Step]


def make_episode(seed: int, start_ms: int, families: Sequence[str] = (),
                 without: Collection[str] = (), flavour: str = REDIS_7) -> Episode:
    chance = random.Random(seed)
    protocol = 2 + seed % 2
    if not families:
        names = [*DATA_OF[flavour], *SESSIONS_OF[flavour]]
        families = [names[seed // 2 % len(names)], *chance.sample(names, chance.randrange(3)),
                    chance.choice(["keys", "strings"])]
    now_ms = start_ms
    generator = Generator(seed, families, lambda: now_ms, protocol=protocol, without=without)
    steps: list[Step] = []
    length = 0
    skipped_ms: set[int] = set()
    while length < LENGTH:
        if chance.random() < 0.01:
            if "field_ttls" in families and flavour == VALKEY:
                steps.append(Step(now_ms, KEEP_HASHES))
            now_ms += chance.choice([1, 499, 1000, 4000])
            while now_ms in skipped_ms:
                now_ms += 1
            if "field_ttls" in families:
                steps.append(Step(now_ms, COLLECT_FIELDS))
        way = chance.random() if generator.data_templates else 1
        if way < 0.02:
            commands = generator.transaction(GARBLED_SHARE / 2)
        else:
            commands = generator.step(GARBLED_SHARE, nestable=way < 0.06)
            if way < 0.06 and "eval" not in without and len(commands) == 1 and \
                    not reducer_for(commands[0]):
                commands = [[b"EVAL", chance.choice(RELAYS), b"0", *commands[0]]]
        for command in commands if "connection" in families else ():
            if command[0].upper() == b"PFMERGE" and len(command) == 2:
                command.append(command[1])  # Without a source, Redis 7.0 skips the key's ACL check.
        if is_avoided(flavour, commands, now_ms):
            continue
        skipped_ms |= field_expiry_times(commands, now_ms)
        steps.append(Step(now_ms, commands))
        length += len(commands)
    return Episode(seed, protocol, chance.random() < 0.3, steps)
