"""DEBUG."""

import time

import pytest

from differential.replies import exact
from harness import contents, wait_until
from harness.peers import REDIS_8, peer
from harness.random_commands import random_writes

TYPES = "string integer double bignum null array set map attrib verbatim true false other"


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(cowbell, start_server, protocol):
    reference = start_server(peer(REDIS_8))
    commands = [
        ("DEBUG", "DIGEST"), ("SET", "key:1", "kept"), ("DEBUG", "POPULATE", 3),
        ("DEBUG", "POPULATE", 2, "short", 3), ("DEBUG", "POPULATE", 2, "long", 20000),
        ("DEBUG", "POPULATE", -1), ("RPUSH", "list", 1, "a"), ("SADD", "set", 1, "a"),
        ("HSET", "hash", "f", 1), ("ZADD", "zset", 0.1, "a", "inf", "b"), ("EXPIRE", "set", 9999),
        ("ZADD", "round", "1e7", "a", "1e8", "b", "-1.8e12", "c", "1e17", "d", "1.25e30", "e"),
        ("SELECT", 3), ("XADD", "stream", "1-2", "f", "v"), ("DEBUG", "DIGEST"),
        ("DEBUG", "DIGEST-VALUE", "stream", "absent"), ("DEBUG", "OBJECT", "absent"),
        ("DEBUG", "ERROR", "MY error"), ("DEBUG", "RELOAD", "other"), ("DEBUG", "other"),
        ("DEBUG", "SLEEP"), *(("DEBUG", "PROTOCOL", name) for name in TYPES.split())]
    ours, theirs = (server.client(protocol, exact_nulls=True).pipeline(commands)
                    for server in (cowbell, reference))
    assert [*map(exact, ours)] == [*map(exact, theirs)]


def test_object_gives_the_encoding_and_the_serialized_length(either):
    either("SET", "k", "hello")
    assert "encoding:embstr serializedlength:6 " in either("DEBUG", "OBJECT", "k")


@pytest.mark.parametrize("part", ["RELOAD", "LOADAOF"])
def test_a_reload_keeps_the_contents(start_cowbell, part):
    server = start_cowbell(appendonly="yes")
    server.client().pipeline(random_writes(1, 3000))
    before = contents(server), server("DEBUG", "DIGEST"), server("FUNCTION", "LIST")
    server("DEBUG", part)
    assert (contents(server), server("DEBUG", "DIGEST"), server("FUNCTION", "LIST")) == before


def test_a_reload_really_reads_the_file(either):
    either("SET", "saved", 1)
    either("SAVE")
    either("SET", "unsaved", 1)
    either("DEBUG", "RELOAD", "NOSAVE")
    assert either("KEYS", "*") == [b"saved"]


def test_active_expiry_can_be_stopped_and_sleep_stalls(either):
    either("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    either("SET", "k", "v", "PX", 1)
    start = time.monotonic()
    either("DEBUG", "SLEEP", 0.25)
    assert time.monotonic() - start >= 0.25
    either("PING")
    assert either("DBSIZE") == 1
    either("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: either("DBSIZE") == 0)
