"""What COMMAND says of each command, against what the peers say."""

import subprocess

import pytest

from harness.peers import PEERS, REDIS_7, REDIS_8, VALKEY, flavour_of, peer

# The flags that are those of Redis 7.0, or that came with Valkey's form of the command.
OTHER_FLAGS = set(b"subscribe psubscribe ssubscribe wait waitaof".split())
AS_IN_VALKEY = set(b"bgsave bitcount client|kill client|list geosearch geosearchstore hsetex "
                   b"script|debug shutdown zscan".split())


def command_table(server):
    table = {}
    for command in server("COMMAND"):
        for name, arity, flags, first, last, step, groups, tips, *_ in [command, *command[9]]:
            table[name] = (arity, set(flags), first, last, step, set(groups), set(tips))
    return table


def arguments_of(server):
    def shape(argument):
        return (argument[b"type"], argument.get(b"token"), set(argument.get(b"flags", ())),
                [*map(shape, argument.get(b"arguments", ()))])
    docs = dict(server.client(3)("COMMAND", "DOCS"))
    for entry in list(docs.values()):
        docs.update(entry.get(b"subcommands", {}))
    return {name: [*map(shape, entry.get(b"arguments", ()))] for name, entry in docs.items()}


def newest(start_server, describe):
    """By command: what Redis 8 says, or Valkey if the command is its own."""
    return {**describe(start_server(peer(VALKEY))), **describe(start_server(peer(REDIS_8)))}


def test_arities_flags_keys_and_tips_are_those_of_the_newest_peers(cowbell, start_server):
    ours, theirs = command_table(cowbell), newest(start_server, command_table)
    assert set(ours) == set(cowbell("COMMAND", "LIST"))
    differing = {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]}
    assert differing == OTHER_FLAGS | {b"script|debug"}, {
        name: (ours[name], theirs[name]) for name in differing - OTHER_FLAGS}


def test_no_command_of_redis_7_has_changed_its_acl_categories_or_keys(cowbell, reference):
    ours, theirs = command_table(cowbell), command_table(reference)
    assert [name for name in theirs if ours[name][2:6] != theirs[name][2:6]] == []


def test_arguments_are_those_of_the_newest_peers(cowbell, start_server):
    ours, theirs = arguments_of(cowbell), newest(start_server, arguments_of)
    valkey = arguments_of(start_server(peer(VALKEY)))
    theirs.update({name: valkey[name] for name in AS_IN_VALKEY})
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 400
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}


@pytest.mark.parametrize("program", PEERS, ids=flavour_of)
def test_the_peers_own_cli_hints_arguments(cowbell, program):
    cli = program.with_name("valkey-cli" if flavour_of(program) == VALKEY else "redis-cli")
    typed = "help msetex\r\nhelp xadd\r\nquit\r\n"
    text = subprocess.run([cli, "-p", str(cowbell.port)], input=typed,
                          env={"FAKETTY_WITH_PROMPT": "1", "FAKETTY": "1"}, text=True,
                          capture_output=True, check=True, timeout=60).stdout
    assert "numkeys key value [key value ...] [NX|XX]" in text
    assert "Adds an entry to a stream." in text or flavour_of(program) == REDIS_7
