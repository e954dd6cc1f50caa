import random
import time
from typing import Callable, Collection, Iterable, Optional

from harness.random_commands.grammar import Command, Template
from harness.random_commands.newer_templates import (OF_REDIS_8, OF_VALKEY, SESSION_OF_BOTH,
                                                     SESSION_OF_REDIS_8, SESSION_OF_VALKEY)
from harness.random_commands.pools import JUNK, make_pools
from harness.random_commands.templates import DATA, NEWER, SESSION

SESSIONS = {**SESSION, **SESSION_OF_BOTH, **SESSION_OF_REDIS_8, **SESSION_OF_VALKEY}
FAMILIES = {**DATA, **NEWER, **OF_REDIS_8, **OF_VALKEY, **SESSIONS}
# By the flavours of harness.peers.
DATA_OF = {"redis-7": [*DATA], "redis-8": [*DATA, *NEWER, *OF_REDIS_8],
           "valkey": [*DATA, *NEWER, *OF_VALKEY]}
SESSIONS_OF = {"redis-7": [*SESSION], "redis-8": [*SESSION, *SESSION_OF_BOTH, *SESSION_OF_REDIS_8],
               "valkey": [*SESSION, *SESSION_OF_BOTH, *SESSION_OF_VALKEY]}
FRAMING = (b"MULTI", b"EXEC", b"DISCARD")


class Generator:
    """Draws steps. A step is a few commands, after which the connection is in its usual state."""

    def __init__(self, seed: int, families: Iterable[str], now_ms: Callable[[], int], *,
                 protocol: int = 2, lasting: bool = False, without: Collection[str] = ()) -> None:
        self.chance = random.Random(seed)
        pools = {**make_pools(self.chance, now_ms, lasting), "protocol": lambda: b"%d" % protocol}
        self.templates: list[Template] = []
        self.data_templates: list[Template] = []
        for family in families:
            for line in FAMILIES[family].strip().splitlines():
                first, _, rest = line.strip().partition(" ")
                weight, text = (int(first), rest) if first.isdigit() else (1, line.strip())
                template = Template(text, self.chance, pools)
                if any(name in without for name in template.names):
                    continue
                self.templates += [template] * weight
                if family not in SESSIONS and "multi" not in template.names:
                    self.data_templates += [template] * weight

    def step(self, garbled_share: float = 0, nestable: bool = False) -> list[Command]:
        template = self.chance.choice(self.data_templates if nestable else self.templates)
        commands = template.draw()
        if not template.fixed and self.chance.random() < garbled_share:
            victim = self.chance.choice([words for words in commands if words[0] not in FRAMING])
            self._garble(victim, template)
        return commands

    def transaction(self, garbled_share: float = 0) -> list[Command]:
        steps = [self.step(garbled_share, True) for _ in range(self.chance.randrange(5))]
        return [[b"MULTI"], *(command for step in steps for command in step), [b"EXEC"]]

    def _garble(self, command: Command, template: Template) -> None:
        """Leaves the first argument in place, so that a command stays with its own keys."""
        chance = self.chance
        place = chance.randint(2, max(2, len(command) - 1))
        word = chance.choice(JUNK if chance.random() < 0.7 else template.literals)
        way = chance.randrange(7)
        if way == 0:
            del command[chance.randint(1, len(command)):]
        elif way == 1:
            del command[place:place + 1]
        elif way == 2:
            command.insert(place, word)
        elif way == 3:
            command.append(word)
        elif way == 4:
            command[:] = [each.lower() if each in template.literals else each for each in command]
        else:
            command[place:place + 1] = [word]


def random_writes(seed: int, count: int, families: Optional[Iterable[str]] = None,
                  without: Collection[str] = ("flushall", "flushdb")) -> list[Command]:
    """At least `count` commands that fill a server with every type, for Client.pipeline.

    They include transactions, scripts, SELECT, some reads and some that fail. None blocks, and no
    expiry is near. Some depend on time or chance, so compare a server with its own replica or
    restart, not with another that was sent the same. `without` names commands to leave out.
    """
    generator = Generator(seed, families or DATA, lambda: int(time.time() * 1000), lasting=True,
                          without=without)
    commands: list[Command] = []
    while len(commands) < count:
        in_transaction = generator.chance.random() < 0.03
        commands += generator.transaction() if in_transaction else generator.step()
    return commands + [[b"SELECT", b"0"]]
