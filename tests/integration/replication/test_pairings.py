"""Cowbell as the primary and the replica of itself, of Redis 7.0 and of each of COWBELL_PEERS."""

import random

import pytest

from harness import binary, contents, wait_until
from harness.peers import PEERS, REDIS_7, REDIS_8, VALKEY, flavour_of
from harness.persistence import NEWER_PEERS
from harness.random_commands import random_writes
from harness.random_commands.generator import DATA_OF
from harness.replication import PROMPT, assert_in_step, catch_up, follow, syncs

pytestmark = pytest.mark.slow

PAIRS = [(binary(), binary()), *((binary(), peer) for peer in PEERS),
         *((peer, binary()) for peer in PEERS)]


def name(program):
    return flavour_of(program) if program in PEERS else "cowbell"


def families_for(leader, follower):
    """All that the primary has, but for what only a newer replica knows."""
    if leader != binary():
        return DATA_OF[flavour_of(leader)]
    everything = list(dict.fromkeys(DATA_OF[REDIS_8] + DATA_OF[VALKEY]))
    of_redis_8 = {"combinations", "stream_references", "idempotent_streams"}
    lacking = {REDIS_7: {*of_redis_8, "field_ttls", "valkey_forms"}, VALKEY: of_redis_8}
    return [family for family in everything if family not in lacking.get(name(follower), ())]


@pytest.mark.parametrize("diskless", ["yes", "no"])
@pytest.mark.parametrize("leader, follower", PAIRS, ids=name)
def test_random_writes_end_in_equal_contents(start_server, relay_to, leader, follower, diskless):
    primary = start_server(leader, **PROMPT, repl_diskless_sync=diskless, repl_backlog_size="16mb")
    replica = start_server(follower, **PROMPT)
    relay = relay_to(primary)
    families = families_for(leader, follower)
    seed = 10 * PAIRS.index((leader, follower)) + len(diskless)
    without = ["flushall", "flushdb"]
    if leader != binary():
        without.append("bitfield")  # A key that a failed write created is not sent.
    if leader in NEWER_PEERS:
        without.append("lset")  # They wrap an index past 32 bits, and that stops the link.

    def write(step):
        commands = random_writes(100 * seed + step, 1500, families, without)
        if name(leader) == REDIS_8:  # Its own replicas do not follow such trimming either.
            commands = [words for words in commands
                        if b"~" not in words or not {b"DELREF", b"ACKED"} & {*words}]
        primary.shared.pipeline(commands)

    write(0)
    follow(replica, relay, wait=False)
    write(1)
    assert_in_step(replica, primary)

    chance = random.Random(seed)
    for step in (2, 3):
        relay.hold(after=chance.randrange(1, 5000))
        write(step)
        wait_until(lambda: relay.is_holding)
        relay.cut()
        relay.release()
        assert_in_step(replica, primary)

    expired = primary.info()["expired_keys"]
    primary.shared.pipeline(("SET", f"brief:{n}", n, "PX", 1 + n % 20) for n in range(200))
    wait_until(lambda: primary.info()["expired_keys"] >= expired + 200)
    primary("CONFIG", "SET", "maxmemory-policy", "allkeys-random")
    primary.shared.pipeline(("SET", f"bulk:{n}", chance.randbytes(4000)) for n in range(300))
    catch_up(replica, primary)
    info = primary.info()
    primary("CONFIG", "SET", "maxmemory",
            info["used_memory"] - info["mem_not_counted_for_evict"] - 400_000)
    write(4)
    wait_until(lambda: primary.info()["evicted_keys"])
    primary("CONFIG", "SET", "maxmemory", 0)

    assert_in_step(replica, primary)
    assert replica("DBSIZE") == primary("DBSIZE")
    assert syncs(primary) == (1, 2)


@pytest.mark.parametrize("leader, follower", PAIRS, ids=name)
def test_moving_over_and_back_needs_one_full_sync(start_server, leader, follower):
    old, new = start_server(leader, **PROMPT), start_server(follower, **PROMPT)
    old.shared.pipeline(random_writes(1, 500))
    follow(new, old)
    old("CLIENT", "PAUSE", 60_000, "WRITE")
    catch_up(new, old)
    before = contents(old)

    new("REPLICAOF", "NO", "ONE")
    assert contents(new) == before
    follow(old, new, wait=False)
    old("CLIENT", "UNPAUSE")
    new.shared.pipeline(random_writes(2, 500))

    assert_in_step(old, new)
    assert syncs(new) == (0, 1)
