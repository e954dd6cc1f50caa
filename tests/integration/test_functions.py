"""FUNCTION and FCALL."""

import pytest

from differential.replies import reduced
from harness import wait_until

COUNTER = """#!lua name=counter
local function bump(keys, arguments) return redis.call('incrby', keys[1], arguments[1]) end
redis.register_function('bump', bump)"""


def library(body, name="l"):
    return f"#!lua name={name}\n{body}"


BODIES = r"""
redis.register_function('f', function(keys, arguments) return {keys, arguments} end)
redis.register_function('f', function() error('x') end)
redis.register_function('f', function() return KEYS end)
redis.register_function('f', function() return cjson.encode({string.len('ab')}) end)
redis.register_function('f', function() redis.register_function('g', type) end)
local r = redis redis.register_function('f', function() r.register_function('g', type) end)
local n = 0 redis.register_function('F', function() n = n + 1 return n end)
redis.register_function{function_name='f', callback=function() end, flags={'no-writes'}}
redis.register_function{function_name='f', callback=function() end, flags={'bogus'}}
redis.register_function{function_name='f', callback=function() end, flags=1}
redis.register_function{function_name='f', callback=function() end, description={}}
redis.register_function{function_name='f', callback=function() end, other=1}
redis.register_function{function_name='f', callback=1}
redis.register_function{function_name='f'}
redis.register_function{callback=function() end}
redis.register_function('f', function() end) redis.register_function('f', function() end)
redis.register_function('bad name', function() end)
redis.register_function('bump', function() end)
redis.register_function('f', 1)
redis.register_function({}, 1)
redis.register_function('f')
redis.register_function()
redis.call('ping')
return math.random()
created = 1
redis.register_function = nil
local unused
return (
"""
HEADERS = ["", "#!lua", "#!lua\n", "#!js name=l\n", "#!LUA NAME=l\r\n", "#!lua name=a-b\n",
           "#!lua name=l name=m\n", "#!lua name=l other\n", '#!lua name="l"\n', "#!lua name=\n"]


@pytest.mark.parametrize("protocol", [2, 3])
def test_libraries_load_and_run_as_in_redis(cowbell, reference, protocol):
    sources = [*map(library, BODIES.strip().splitlines()),
               *(header + "redis.register_function('f', function() end)" for header in HEADERS)]
    clients = [server.client(protocol, exact_nulls=True) for server in (cowbell, reference)]
    differences = []
    for source in sources:
        commands = [[word.encode() for word in command] for command in [
            ["FUNCTION", "FLUSH"], ["FUNCTION", "LOAD", COUNTER], ["FUNCTION", "LOAD", source],
            ["FCALL", "f", "1", "k", "a"], ["FCALL", "F", "0"], ["FCALL_RO", "f", "0"],
            ["FUNCTION", "LIST", "WITHCODE"], ["FUNCTION", "STATS"]]]
        replies = zip(commands, *(client.pipeline(commands) for client in clients))
        differences += [(source, command[:2], ours, theirs) for command, ours, theirs in replies
                        if reduced(command, ours) != reduced(command, theirs)][:1]
    assert differences == []


def test_a_library_that_never_finishes_loading_is_refused(either):
    assert "timeout" in either.shared.reply("FUNCTION", "LOAD", library("while true do end"))


def test_a_failed_replacement_keeps_the_old_library(either):
    either("FUNCTION", "LOAD", COUNTER)
    assert "compiling" in either.shared.reply("FUNCTION", "LOAD", "REPLACE", COUNTER + "(")
    assert either("FCALL", "bump", 1, "k", 2) == 2


def test_dumps_pass_between_cowbell_and_redis(cowbell, reference):
    reference("FUNCTION", "LOAD", COUNTER)
    cowbell("FUNCTION", "RESTORE", reference("FUNCTION", "DUMP"))
    reference("FUNCTION", "RESTORE", cowbell("FUNCTION", "DUMP"), "FLUSH")
    assert [server("FCALL", "bump", 1, "k", 5) for server in (cowbell, reference)] == [5, 5]


def test_a_restore_is_all_or_nothing(either):
    either("FUNCTION", "LOAD", COUNTER)
    either("FUNCTION", "LOAD", library("redis.register_function('f', function() return 1 end)"))
    payload = either("FUNCTION", "DUMP")
    either("FUNCTION", "DELETE", "counter")
    assert "already exists" in either.shared.reply("FUNCTION", "RESTORE", payload)
    assert len(either("FUNCTION", "LIST")) == 1
    either("FUNCTION", "RESTORE", payload, "REPLACE")
    assert len(either("FUNCTION", "LIST")) == 2


@pytest.mark.parametrize("way", ["rdb", "log", "rewritten", "rewritten as commands"])
def test_libraries_survive_a_restart(start_cowbell, way):
    server = start_cowbell(appendonly="no" if way == "rdb" else "yes",
                           aof_use_rdb_preamble="no" if "commands" in way else "yes")
    server("FUNCTION", "LOAD", library("redis.register_function('gone', function() end)"))
    server("FUNCTION", "LOAD", COUNTER)
    server("FUNCTION", "DELETE", "l")
    server("FCALL", "bump", 1, "k", 2)
    if way == "rdb":
        server("SAVE")
    elif way != "log":
        server("BGREWRITEAOF")
        wait_until(lambda: server.info("persistence")["aof_rewrite_in_progress"] == 0)
    server.restart(kill=True)
    assert server("FCALL", "bump", 1, "k", 3) == 5
    assert len(server("FUNCTION", "LIST")) == 1


def test_a_replica_gets_libraries_with_the_data_and_after_it(start_cowbell):
    primary = start_cowbell(repl_diskless_sync_delay=0)
    primary("FUNCTION", "LOAD", COUNTER)
    replica = start_cowbell()
    replica("FUNCTION", "LOAD", library("redis.register_function('own', function() end)", "own"))
    replica("REPLICAOF", "127.0.0.1", primary.port)
    wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
    primary("FUNCTION", "LOAD", library("redis.register_function('f', function() end)"))
    wait_until(lambda: replica("FUNCTION", "LIST") == primary("FUNCTION", "LIST"))


def test_a_long_function_is_shown_and_can_be_killed(start_either):
    server = start_either(busy_reply_threshold=10)
    server("FUNCTION", "LOAD", library("redis.register_function('f', function() "
                                       "while true do end end)"))
    runner, other = server.client(), server.client(3)
    runner.send("FCALL", "f", 0)
    wait_until(lambda: "FUNCTION KILL" in other.reply("PING"))
    running = other("FUNCTION", "STATS")[b"running_script"]
    assert (running[b"name"], running[b"command"]) == (b"f", [b"FCALL", b"f", b"0"])
    assert other.reply("SCRIPT", "KILL").startswith("BUSY")
    other("FUNCTION", "KILL")
    assert runner.read().startswith("ERR Script killed by user")
