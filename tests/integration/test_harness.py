"""The harness itself, against Redis: other tests are only as good as what it reports."""

import pytest

from harness import Double, Map, Null, ReplyError, ServerExited, Set, Status, contents


def test_replies_keep_their_types(reference):
    client = reference.client(protocol=3, exact_nulls=True)
    kinds = {"double": Double, "map": Map, "set": Set, "null": Null, "true": bool, "integer": int}
    for name, kind in kinds.items():
        assert type(client("DEBUG", "PROTOCOL", name)) is kind
    assert type(client("PING")) is Status
    with pytest.raises(ReplyError, match="unknown command"):
        client("NOPE")


def test_contents_survive_a_restart_and_show_a_change(start_redis):
    # Under everysec, Redis puts off a write while a sync is running, and answers all the same.
    server = start_redis(appendonly="yes", appendfsync="no", requirepass="secret")
    for line in ["SET s v PXAT 99999999999999", "RPUSH l a b", "SADD t b a", "HSET h f v",
                 "SELECT 3", "ZADD z 1.5 m", "XADD x 1-1 f v", "XGROUP CREATE x g 0"]:
        server(*line.split())
    before = contents(server)
    assert len(before) == 6
    assert before[0, b"s"] == ("string", b"v", 99999999999999)
    assert contents(server.restart(kill=True)) == before
    server.client(db=3)("XREADGROUP", "GROUP", "g", "c", "STREAMS", "x", ">")
    assert contents(server) != before
    assert server.info()["db3"]["keys"] == 2


def test_a_failed_start_shows_the_log(start_redis):
    with pytest.raises(ServerExited, match="no-such-directive"):
        start_redis(no_such_directive=1)
