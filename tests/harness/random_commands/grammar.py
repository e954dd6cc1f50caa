"""Templates of commands, written much as Redis's manual writes their syntax.

    WORD        itself, as is any word that is not all lower-case letters, and 'any text'
    pool        a word drawn from that pool
    (a b | c)   one of the alternatives
    [a b | c]   the same, or nothing
    x+  x*      one to four times; up to 200 times, which outgrows the compact encodings
    #x          x, preceded by the number of its words
    a ; b       two commands
    ! a         never to be garbled, because a variant could block or give an undefined result
"""

import random
import re
from typing import Callable, Mapping, Optional

Command = list[bytes]
Pools = Mapping[str, Callable[[], bytes]]
Writer = Callable[[Command], None]

TOKEN = re.compile(r"'[^']*'|[\])][+*]?|[(\[|#]|[^\s()\[\]|]+")


class Template:
    def __init__(self, text: str, chance: random.Random, pools: Pools) -> None:
        self.fixed = text.startswith("!")
        self.literals: list[bytes] = []
        self.names: list[str] = []
        self._chance = chance
        self._pools = pools
        self._commands = []
        for part in text.removeprefix("!").split(" ; "):
            self._tokens = TOKEN.findall(part)[::-1]
            self.names.append(self._tokens[-1].lower())
            self._commands.append(self._sequence())
            assert not self._tokens, text

    def draw(self) -> list[Command]:
        commands: list[Command] = [[] for _ in self._commands]
        for write, command in zip(self._commands, commands):
            write(command)
        return commands

    def _sequence(self) -> Writer:
        items = []
        while self._tokens and self._tokens[-1][0] not in "|])":
            items.append(self._item())

        def write(command: Command) -> None:
            for item in items:
                item(command)

        return items[0] if len(items) == 1 else write

    def _item(self) -> Writer:
        token = self._tokens.pop()
        if token == "#":
            return self._counted(self._item())
        if token in ("(", "["):
            return self._group(optional=token == "[")
        if match := re.fullmatch(r"([a-z]+)([+*]?)", token):
            pool = self._pools[match[1]]
            return self._repeated(lambda command: command.append(pool()), match[2])
        word = token.strip("'").encode()
        self.literals.append(word)
        return lambda command: command.append(word)

    def _group(self, optional: bool) -> Writer:
        choices: list[Optional[Writer]] = [self._sequence()]
        while (token := self._tokens.pop()) == "|":
            choices.append(self._sequence())
        choices += [None] * (len(choices) if optional else 0)
        fraction = self._chance.random

        def write(command: Command) -> None:
            if choice := choices[int(fraction() * len(choices))]:
                choice(command)

        return self._repeated(write, token[1:])

    def _repeated(self, once: Writer, mark: str) -> Writer:
        fraction = self._chance.random

        def write(command: Command) -> None:
            for _ in range(1 + int(fraction() ** 2 * (4 if mark == "+" else 200))):
                once(command)

        return write if mark else once

    @staticmethod
    def _counted(inner: Writer) -> Writer:
        def write(command: Command) -> None:
            start = len(command)
            inner(command)
            command.insert(start, b"%d" % (len(command) - start))

        return write
