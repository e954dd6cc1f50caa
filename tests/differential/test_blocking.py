"""Clients that really block must be served in the order, and with the replies, of Redis."""

import os
import random

import pytest

from differential.replies import exact
from harness import contents, encode, wait_until
from harness.random_commands.grammar import Template

SEEDS = int(os.environ.get("COWBELL_BLOCKING_SEEDS", 2))
WAITS = """
    (BLPOP | BRPOP) key+ 0
    BLMOVE key key (LEFT | RIGHT) (LEFT | RIGHT) 0
    BRPOPLPUSH key key 0
    BLMPOP 0 #key+ (LEFT | RIGHT) [COUNT 2]
    (BZPOPMIN | BZPOPMAX) key+ 0
    BZMPOP 0 #key+ (MIN | MAX) [COUNT 2]
    XREAD [COUNT 1] BLOCK 0 STREAMS (key $ | 'a' 'b' $ $)
    XREADGROUP GROUP G (ANN | BOB) [COUNT 1] [NOACK] BLOCK 0 STREAMS key >
"""
CHANGES = """
    (LPUSH | RPUSH) key fresh+
    ZADD key (fresh fresh)+
    XADD key fresh F V
    XGROUP CREATE key G $ MKSTREAM
    XGROUP DESTROY key G
    DEL key+
    DEL key+
    (RENAME key key | COPY key key REPLACE | SWAPDB 0 1 | FLUSHDB | SET key V)
    MULTI ; RPUSH key fresh+ ; (DEL key | LPOP key | RPUSH key fresh | ZADD key 1 fresh) ; EXEC
    MULTI ; XADD key fresh F V ; XADD key fresh F V ; EXEC
    EVAL 'for i = 1, #KEYS do redis.pcall("rpush", KEYS[i], ARGV[1]) end' #key+ fresh
"""


class Room:
    """One server, and clients that may be waiting in it."""

    def __init__(self, server, protocol):
        self.driver = server.client(protocol, exact_nulls=True)
        self.clients = [server.client(protocol, exact_nulls=True) for _ in range(5)]
        self.ids = [client("CLIENT", "ID") for client in self.clients]
        self.waiting = set()

    def _fields(self, number):
        line = self.driver("CLIENT", "LIST", "ID", self.ids[number]).decode()
        return dict(field.split("=", 1) for field in line.split())

    def wait(self, number, step, command):
        # Both arrive in one packet, so once the name shows, the command has run too.
        self.clients[number].socket.sendall(encode(("CLIENT", "SETNAME", step)) + encode(command))
        wait_until(lambda: self._fields(number)["name"] == str(step))
        self.clients[number].read()
        self.waiting.add(number)

    def release(self, number):
        return self.driver("CLIENT", "UNBLOCK", self.ids[number])

    def served(self):
        done = {number for number in self.waiting if "b" not in self._fields(number)["flags"]}
        self.waiting -= done
        return {number: exact(self.clients[number].read()) for number in done}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_blocked_clients_are_served_as_in_redis(start_cowbell, reference, seed):
    cowbell = start_cowbell(appendonly="yes")
    chance = random.Random(seed)
    numbers = iter(range(1, 1 << 62))
    pools = {"key": lambda: chance.choice([b"a", b"b", b"c"]),
             "fresh": lambda: b"%d" % next(numbers)}
    waits, changes = ([Template(line.strip(), chance, pools) for line in text.strip().splitlines()]
                      for text in (WAITS, CHANGES))
    ours, theirs = rooms = [Room(server, 2 + seed % 2) for server in (cowbell, reference)]
    woken = 0
    for step in range(1500):
        number = chance.randrange(10)
        if number < 5 and number not in ours.waiting:
            [command] = chance.choice(waits).draw()
            print(number, command)
            for room in rooms:
                room.wait(number, step, command)
        elif number < 5 and chance.random() < 0.1:
            print(number, "is released")
            assert ours.release(number) == theirs.release(number) == 1
        else:
            commands = chance.choice(changes).draw()
            print(commands)
            assert exact(ours.driver.pipeline(commands)) == exact(theirs.driver.pipeline(commands))
        served = ours.served()
        assert served == theirs.served()
        woken += len(served.keys() - {number})
    assert woken > 50
    assert contents(cowbell.restart(kill=True)) == contents(reference)
