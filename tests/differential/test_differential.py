"""Cowbell against each peer. COWBELL_DIFFERENTIAL_COMMANDS sets how many commands are compared."""

import os
import re

import pytest

from differential.episodes import LENGTH, Episode, Step, make_episode
from differential.pair import start_pair
from differential.replies import exact, reduced
from differential.run import compare
from differential.scenes import SCENES
from harness import ROOT, Error, Null, Status, redis_binary
from harness.peers import PEERS, REDIS_7, flavour_of

COMMANDS = int(os.environ.get("COWBELL_DIFFERENTIAL_COMMANDS", 360_000))
# Neither server has a cluster or a module.
ALWAYS_REFUSED = re.compile(rb"cluster\|.*|asking|read(only|write)|module\|(load|loadex|unload)")


@pytest.mark.slow
@pytest.mark.timeout(300 + COMMANDS // 1000)
@pytest.mark.parametrize("program", PEERS, ids=flavour_of)
def test_random_commands_get_the_same_replies_and_leave_the_same_contents(
        cowbell, start_server, program):
    # Redis 7.0 takes half, since it alone is asked to show every command succeed.
    share = COMMANDS // (2 if flavour_of(program) == REDIS_7 else 4)
    with start_pair(program) as pair:
        compared, reports = compare(pair, range(share // LENGTH))
    assert not reports, "\n\n".join(reports)
    assert compared >= share * 0.8

    names = set(cowbell("COMMAND", "LIST")) & set(start_server(program)("COMMAND", "LIST"))
    containers = {name.partition(b"|")[0] for name in names if b"|" in name}
    expected = names - containers - set(" ".join(SCENES).encode().split())
    if flavour_of(program) == REDIS_7:
        assert expected - pair.sent == set()
        assert expected - pair.succeeded == set(filter(ALWAYS_REFUSED.fullmatch, expected))
    else:
        newer = expected - set(start_server(redis_binary())("COMMAND", "LIST"))
        assert newer - pair.succeeded - {b"cluster|myshardid"} == set()


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_the_other_commands_play_the_same_scenes(start_cowbell, start_redis, tmp_path, scene):
    ours, theirs = ([exact(seen) for seen in scene(start(start=False), tmp_path)]
                    for start in (start_cowbell, start_redis))
    assert ours == theirs != []


def test_a_planted_difference_is_found_and_shrunk():
    with start_pair(redis_binary()) as pair:
        pair.servers[0]("CONFIG", "SET", "hash-max-listpack-value", 0)
        commands = [[b"SET", b"a", b"1"], [b"HSET", b"h", b"f", b"v"], [b"GET", b"a"],
                    [b"OBJECT", b"ENCODING", b"h"], [b"PING"]]
        episode = Episode(0, 2, False, [Step(pair.now_ms, [command]) for command in commands])
        episode, found = pair.shrink(episode, pair.run(episode))
    assert [step.commands[0] for step in episode.steps] == [commands[1], commands[3]]
    assert (found.ours, found.theirs) == (b"hashtable", b"listpack")


def test_a_seed_decides_an_episode():
    assert make_episode(7, 0) == make_episode(7, 0) != make_episode(9, 0)


@pytest.mark.parametrize("one, other", [
    (Null.BULK, Null.ARRAY), (1, True), (Status("OK"), Error("OK")), ([b"a", b"b"], [b"b", b"a"])])
def test_replies_that_python_might_call_equal_are_told_apart(one, other):
    assert reduced([b"GET"], one) != reduced([b"GET"], other)


def test_the_manual_names_each_info_field_and_directive_that_only_redis_has(cowbell, reference):
    ours, theirs = ({*each.info("all"), *map(bytes.decode, each("CONFIG", "GET", "*")[::2])}
                    for each in (cowbell, reference))
    named = re.findall(r"`([\w-]+)`", (ROOT / "docs/compatibility.md").read_text())
    assert theirs - ours - set(named) == set()
