"""Cowbell against Redis 7.0. COWBELL_DIFFERENTIAL_COMMANDS sets how many commands are compared."""

import os
import re

import pytest

from differential.episodes import LENGTH, Episode, Step, make_episode
from differential.pair import start_pair
from differential.replies import exact, reduced
from differential.run import compare
from differential.scenes import SCENES
from harness import ROOT, Error, Null, Status, redis_binary

COMMANDS = int(os.environ.get("COWBELL_DIFFERENTIAL_COMMANDS", 300_000))

HASH_FIELD_DEADLINES = set(
    b"hexpire hpexpire hexpireat hpexpireat httl hpttl hexpiretime hpexpiretime hpersist "
    b"hgetdel hgetex hsetex".split())
OUR_OWN = set(b"""keystats keystats|hot keystats|samples keystats|sizes keystats|help
                  snapshot snapshot|list snapshot|restore snapshot|help""".split())
# Neither server has a cluster or a module.
ALWAYS_REFUSED = re.compile(rb"cluster\|.*|asking|read(only|write)|module\|(load|loadex|unload)")


def command_table(server):
    table = {}
    for command in server("COMMAND"):
        for name, arity, flags, first, last, step, categories, *_ in [command, *command[9]]:
            table[name] = (arity, set(flags), first, last, step, set(categories))
    return table


@pytest.mark.timeout(300 + COMMANDS // 1000)
def test_random_commands_get_the_same_replies_and_leave_the_same_contents(cowbell):
    with start_pair(redis_binary()) as pair:
        compared, reports = compare(pair, range(COMMANDS // LENGTH))
    assert not reports, "\n\n".join(reports)
    assert compared >= COMMANDS

    names = set(cowbell("COMMAND", "LIST"))
    containers = {name.partition(b"|")[0] for name in names if b"|" in name}
    names -= OUR_OWN
    expected = names - containers - HASH_FIELD_DEADLINES - set(" ".join(SCENES).encode().split())
    assert expected - pair.sent == set()
    assert expected - pair.succeeded == set(filter(ALWAYS_REFUSED.fullmatch, names))


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_the_other_commands_play_the_same_scenes(start_cowbell, start_redis, tmp_path, scene):
    ours, theirs = ([exact(seen) for seen in scene(start(start=False), tmp_path)]
                    for start in (start_cowbell, start_redis))
    assert ours == theirs != []


def test_commands_have_the_arities_flags_and_keys_that_they_have_in_redis(cowbell, reference):
    ours, theirs = command_table(cowbell), command_table(reference)
    assert set(ours) == set(cowbell("COMMAND", "LIST"))
    added = HASH_FIELD_DEADLINES | OUR_OWN
    assert cowbell("COMMAND", "COUNT") == reference("COMMAND", "COUNT") + sum(
        b"|" not in name for name in added)
    assert ours.keys() - theirs.keys() == added
    assert theirs.keys() - ours.keys() == set()
    assert {name: (ours[name], theirs[name]) for name in theirs if ours[name] != theirs[name]} == {}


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
