"""What a replica does with TTLs, its clients' writes, passwords and commands it lacks."""

import signal
import socket

import pytest

from harness import Client, encode, free_port, wait_until
from harness.replication import PROMPT, assert_in_step, catch_up, follow, is_linked


def now_ms(server):
    seconds, microseconds = map(int, server("TIME"))
    return seconds * 1000 + microseconds // 1000


def test_a_due_key_reads_as_missing_while_the_primary_is_stopped(start):
    primary = start()
    replica = follow(start(), primary)
    primary("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    primary("SET", "key", "value", "PX", 200)
    expiry = now_ms(primary) + 200
    catch_up(replica, primary)
    primary.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: now_ms(replica) > expiry)

    assert replica.shared.pipeline([("GET", "key"), ("EXISTS", "key"), ("TTL", "key"),
                                    ("KEYS", "*"), ("SCAN", 0)]) == [None, 0, -2, [], [b"0", []]]
    assert replica("DBSIZE") == 1
    primary.process.send_signal(signal.SIGCONT)
    primary("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: replica("DBSIZE") == 0)


def test_a_late_persist_saves_the_key(start, relay_to):
    primary = start()
    relay = relay_to(primary)
    replica = follow(start(), relay)
    primary("SET", "selects the database", 1)
    catch_up(replica, primary)
    expiry = now_ms(primary) + 3000
    command = ("SET", "key", "value", "PXAT", expiry)
    relay.hold(after=len(encode(command)))
    assert primary.shared.pipeline([command, ("PERSIST", "key")]) == ["OK", 1]
    wait_until(lambda: replica("DBSIZE") == 2 and now_ms(replica) > expiry)
    assert replica("GET", "key") is None

    relay.release()
    catch_up(replica, primary)
    assert (replica("GET", "key"), replica("TTL", "key")) == (b"value", -1)


def test_a_promoted_replica_expires_keys_itself(start):
    primary = start()
    replica = follow(start(), primary)
    primary("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    primary("SET", "key", "value", "PX", 50)
    catch_up(replica, primary)
    assert replica("DBSIZE") == 1
    replica("REPLICAOF", "NO", "ONE")
    wait_until(lambda: replica("DBSIZE") == 0)


def test_writes_on_a_replica(start_either):
    primary = start_either(**PROMPT)
    replica = follow(start_either(**PROMPT), primary)
    refusal = "READONLY You can't write against a read only replica."
    assert replica.shared.reply("SET", "key", 1) == refusal
    assert replica.shared.reply("EVAL", "return redis.call('del', 'key')", 0).startswith(refusal)

    replica("CONFIG", "SET", "replica-read-only", "no")
    replica("SET", "local", 1, "PX", 20)
    wait_until(lambda: replica("DBSIZE") == 0)


def test_stale_data_can_be_withheld(start_either):
    replica = start_either(replica_serve_stale_data="no", replicaof=["127.0.0.1", free_port()])
    assert replica.shared.reply("GET", "key").startswith("MASTERDOWN")
    assert replica.info()["master_link_status"] == "down"


def test_a_replica_leaves_eviction_to_its_primary(start):
    primary = start()
    replica = follow(start(maxmemory="1mb", maxmemory_policy="allkeys-lru"), primary)
    primary.shared.pipeline(("SET", n, "x" * 4000) for n in range(1000))
    assert_in_step(replica, primary)


@pytest.mark.parametrize("user", ["default", "copier"])
def test_authentication(start, user):
    primary = start(requirepass="right-secret")
    primary("ACL", "SETUSER", "copier", "on", ">right-secret", "+psync", "+replconf", "+ping")
    primary("SET", "key", 1)
    replica = follow(start(masteruser=user, masterauth="wrong-secret"), primary, wait=False)
    wait_until(lambda: "WRONGPASS" in replica.info().get("master_link_error", ""))

    replica("CONFIG", "SET", "masterauth", "right-secret")
    assert_in_step(replica, primary)
    assert "-secret" not in replica.log() + primary.log()


@pytest.fixture
def scripted_primary():
    """accept() plays a primary up to PSYNC, and returns the link for the test to go on with."""
    with socket.create_server(("127.0.0.1", free_port())) as listener:
        listener.settimeout(60)

        def accept():
            link = Client(listener.accept()[0])
            while link.read()[0].upper() != b"PSYNC":
                link.socket.sendall(b"+OK\r\n")
            return link

        accept.port = listener.getsockname()[1]
        yield accept


def full_sync(snapshot):
    return b"+FULLRESYNC %s 0\r\n$%d\r\n%s" % (b"a" * 40, len(snapshot), snapshot)


def snapshot_of(server):
    server("SAVE")
    return (server.dir / "dump.rdb").read_bytes()


@pytest.mark.parametrize("unknown", [
    [("FUTURECOMMAND", "key", "private")],
    [("SET", "key", "private", "FUTUREOPTION")],
    [("MULTI",), ("FUTURECOMMAND", "private"), ("EXEC",)],
    [("MULTI",), ("SET", "key", "private", "FUTUREOPTION"), ("EXEC",)],
    [("SELECT", 99)],
])
def test_a_command_that_cannot_be_applied_stops_the_link(start, scripted_primary, unknown):
    replica = start()
    snapshot = snapshot_of(replica)
    follow(replica, scripted_primary, wait=False)
    with scripted_primary() as link:
        stream = [("SET", "before", 1), *unknown, ("SET", "after", 1)]
        link.socket.sendall(full_sync(snapshot) + b"".join(map(encode, stream)))
        wait_until(lambda: replica.info().get("master_link_stopped"))

    assert replica("KEYS", "*") == [b"before"]
    assert "cannot be applied" in replica.info()["master_link_error"]
    assert "private" not in replica.log()
    follow(replica, scripted_primary, wait=False)
    with scripted_primary() as link:
        link.socket.sendall(full_sync(snapshot))
        wait_until(lambda: is_linked(replica))


def test_a_damaged_snapshot_leaves_the_old_data(start, scripted_primary):
    replica = start()
    replica("SET", "theirs", "value")
    damaged = snapshot_of(replica).replace(b"value", b"VALUE")
    replica("RENAME", "theirs", "ours")
    follow(replica, scripted_primary, wait=False)
    with scripted_primary() as link:
        link.socket.sendall(full_sync(damaged))
        wait_until(lambda: "cannot be loaded" in replica.log())
    assert replica("KEYS", "*") == [b"ours"]


def test_a_silent_primary_is_given_up(start, relay_to):
    primary = start()
    relay = relay_to(primary)
    replica = follow(start(), relay)
    relay.hold()
    replica("CONFIG", "SET", "repl-timeout", 1)
    wait_until(lambda: "repl-timeout" in replica.info().get("master_link_error", ""))


def test_the_stream_waits_for_a_busy_script(start):
    primary = start()
    replica = follow(start(busy_reply_threshold=1), primary)
    primary("FUNCTION", "LOAD", """#!lua name=spin
        redis.register_function{function_name='spin', flags={'no-writes'}, callback=function()
            while not redis.call('GET', 'key') do end
        end}""")
    catch_up(replica, primary)
    caller = replica.client()
    caller.send("FCALL_RO", "spin", 0)
    wait_until(lambda: "BUSY" in str(replica.shared.reply("PING")))

    primary("SET", "key", 1)
    primary("FUNCTION", "FLUSH")
    assert primary("WAIT", 1, 200) == 0
    replica("FUNCTION", "KILL")
    assert "killed" in str(caller.read())
    assert_in_step(replica, primary)


def test_renamed_commands_still_come_from_the_primary(start, tmp_path):
    config = tmp_path / "redis.conf"
    config.write_text('rename-command SET ""\nrename-command XGROUP ""\n')
    primary = start()
    replica = follow(start(config=config), primary)
    primary("SET", "key", 1)
    primary("XGROUP", "CREATE", "stream", "group", "$", "MKSTREAM")
    assert_in_step(replica, primary)
