"""Several clients at once: blocked, paused and tracking, with expired keys that nothing has
reclaimed, a full memory and a save in progress. Replies, invalidations and what is sent to a
replica must be the peer's. COWBELL_CROWD_SEEDS sets the number of runs for each peer."""

import collections
import os
import random

import pytest

from differential import departures
from differential.crowd import CLIENTS, NO_LOOP, Crowd, Stream
from differential.pair import first_difference, start_pair
from harness import Error, contents
from harness.peers import PEERS, REDIS_7, VALKEY, flavour_of
from harness.random_commands.grammar import Template

SEEDS = int(os.environ.get("COWBELL_CROWD_SEEDS", 1))
STEPS = 2000
KEYS = [b"a", b"b", b"c", b"d"]
EAGER = {f"lazyfree_lazy_{when}": "no"
         for when in ("eviction", "expire", "server_del", "user_del", "user_flush")}

COMMANDS = r"""
    3 (BLPOP | BRPOP) key+ 0
    BLMOVE key key LEFT RIGHT 0
    BRPOPLPUSH key key 0
    BLMPOP 0 #key+ LEFT COUNT 2
    BZPOPMIN key+ 0
    BZMPOP 0 #key+ MAX COUNT 2
    XREAD COUNT 1 BLOCK 0 STREAMS stream $
    2 XREADGROUP GROUP G ANN COUNT 1 [NOACK] BLOCK 0 STREAMS stream >
    5 (LPUSH | RPUSH) key fresh+
    2 ZADD key fresh fresh
    3 XADD stream [MAXLEN 3] fresh F V
    XGROUP CREATE stream G $ MKSTREAM ; XGROUP CREATECONSUMER stream G ANN
    XREADGROUP GROUP G ANN COUNT 2 STREAMS stream >
    4 SET key fresh [GET] [PX 500]
    5 PEXPIRE key (500 | 1500)
    3 (DEL key+ | GETDEL key | LMPOP #key+ RIGHT COUNT 9 | ZMPOP #key+ MIN | GETSET key fresh)
    2 (RENAME key key | COPY key key REPLACE | MOVE key (0 | 1) | INCR key | GETEX key PX 500)
    6 (GET key | MGET key+ | EXISTS key+ | LLEN key | TYPE key | PTTL key)
    SCAN 0 COUNT 1000
    2 SELECT (0 | 0 | 1)
    2 SWAPDB 0 1
    3 WATCH key+
    3 MULTI ; (GET key | SET key fresh | RPUSH key fresh) ; (LPOP key | LLEN key) ; EXEC
    EVAL 'return redis.call("exists", KEYS[1])' 1 key
    EVAL_RO 'return redis.call("exists", KEYS[1])' 1 key
    2 (EVAL reader 1 key | FCALL PEEK 1 key)
    EVAL 'redis.pcall("rpush", KEYS[1], ARGV[1]) return redis.call("del", KEYS[2])' 2 key key fresh
"""
READER = b"#!lua flags=no-writes\nreturn redis.call('exists', KEYS[1])"
LIBRARY = ("#!lua name=l\nredis.register_function{function_name='peek', flags={'no-writes'}, "
           "callback=function(keys) return redis.call('exists', keys[1]) end}")


def templates(chance):
    numbers = iter(range(1, 1 << 62))
    pools = {"key": lambda: chance.choice(KEYS), "stream": lambda: b"s",
             "fresh": lambda: b"%d" % next(numbers), "reader": lambda: READER}
    drawn = []
    for line in map(str.strip, COMMANDS.strip().splitlines()):
        weight, text = (int(line[0]), line[2:]) if line[0].isdigit() else (1, line)
        drawn += [Template(text, chance, pools)] * weight
    return drawn


def comparable(flavour, sent, swapped):
    """Redis 8's form is Cowbell's. The others say the same of a stream's group in other words."""
    kept = []
    for database, (name, *words) in sent:
        if name == b"XCLAIM" and flavour in (REDIS_7, VALKEY):
            words = words[:-1]
        if name == b"LMOVE":
            words[2:] = map(bytes.upper, words[2:])
        if name == b"XGROUP" and words[0] == b"SETID" and flavour == REDIS_7:
            continue
        kept.append((database, [name, *words]))
    if swapped:
        return [each for each in kept if each[1][0] not in (b"DEL", b"MULTI", b"EXEC")]
    if all(words[0] == b"DEL" for _, words in kept):
        return sorted(kept)  # SCAN comes across expired keys in the order of its table.
    if flavour == REDIS_7 and any(words[0] in (b"XCLAIM", b"XGROUP") for _, words in sent):
        return [each for each in kept if each[1][0] not in (b"MULTI", b"EXEC")]
    return kept


def invalidations_agree(flavour, ours, theirs):
    """No peer tells of a change to a stream's group, nor Redis 7.0 of a blocked client's pop."""
    extra = (ours - theirs).keys()
    return theirs <= ours and (flavour == REDIS_7 or extra <= {b"s"})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("program", PEERS, ids=flavour_of)
def test_a_crowd_is_served_as_by_the_peer(program, seed):
    chance = random.Random(seed)
    drawn = templates(chance)
    with start_pair(program, repl_diskless_sync="no", repl_timeout=1 << 30, **EAGER) as pair:
        flavour = pair.flavour

        def everywhere(*command):
            return [server.shared.reply(*command) for server in pair.servers]

        def reclaim_expired():
            for database in 1, 0:
                everywhere("SELECT", database)
                everywhere("EXISTS", *KEYS)

        everywhere("DEBUG", "SET-ACTIVE-EXPIRE", 0)
        everywhere("FUNCTION", "LOAD", LIBRARY)
        streams = [Stream(server, lambda: pair.set_clock(pair.now_ms + 100))
                   for server in pair.servers]
        ours, theirs = crowds = [Crowd(server) for server in pair.servers]
        sent, seen, deleted = {}, collections.Counter(), set()
        state = None
        for step in range(STEPS):
            way, number = chance.random(), chance.randrange(CLIENTS)
            if step == STEPS // 2:
                everywhere("CONFIG", "SET", "rdb-key-save-delay", 100_000_000)
                everywhere("CLIENT", "UNPAUSE")
                everywhere("BGSAVE")
            elif state and way < 0.15:
                print("no longer", state)
                everywhere(*(["CLIENT", "UNPAUSE"] if state == "paused"
                             else ["CONFIG", "SET", "maxmemory", 0]))
                state = None
            elif not state and way < 0.03:
                state = chance.choice(["paused", "full"])
                print(state)
                # When memory is full Cowbell reclaims expired keys, so there must be none.
                if state == "full":
                    reclaim_expired()
                everywhere(*(["CLIENT", "PAUSE", 1 << 30, "WRITE"] if state == "paused"
                             else ["CONFIG", "SET", "maxmemory", 1]))
            elif way > 0.93 and state != "full":
                print("time passes")
                pair.set_clock(pair.now_ms + 600)
            elif number not in ours.waiting:
                sent[number] = chance.choice(drawn).draw()
                if (flavour, state, sent[number][0]) == (REDIS_7, "full", [b"MULTI"]):
                    continue  # It refuses to queue even a read.
                print(number, sent[number])
                for crowd in crowds:
                    crowd.send(number, sent[number])
            elif state != "paused":
                print(number, "is released")
                assert ours.release(number) == theirs.release(number)

            done, expected = ours.settle(), theirs.settle()
            assert done.keys() == expected.keys()
            # The servers differ in which of the expired keys that clients wait for a swap reclaims.
            swapped = any(sent[each][0][0] == b"SWAPDB" for each in done)
            if swapped:
                reclaim_expired()
            news = [stream.news() for stream in streams]
            deleted.update(words[1] for _, words in news[0] if words[0] == b"DEL")
            if NO_LOOP in done:
                # The peers take a key that expires during a client's command for its own change.
                extra = ours.invalidated[NO_LOOP] - theirs.invalidated[NO_LOOP]
                theirs.invalidated[NO_LOOP].update(extra.keys() & deleted)
            if NO_LOOP not in ours.waiting:
                deleted.clear()
            for each, replies in done.items():
                assert not first_difference(flavour, sent[each], replies, expected[each])
                assert swapped or invalidations_agree(flavour, ours.invalidated[each],
                                                      theirs.invalidated[each])
                seen["woken"] += each != number
                seen["refused"] += any(type(reply) is Error and "OOM" in reply for reply in replies)
                seen["served while paused"] += state == "paused"
            mine, other = (comparable(flavour, commands, swapped) for commands in news)
            assert mine == other, f"{mine}\n{other}"
        assert min(seen.values()) > 10 and ours.invalidated[0].total() > 10
        assert pair.servers[0].info()["rdb_bgsave_in_progress"] == 1
        for crowd in crowds:
            crowd.close()
        left, right = (departures.shared_contents(flavour, contents(each)) for each in pair.servers)
        assert left == right
