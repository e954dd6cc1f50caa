"""What a primary offers its clients: WAIT, ROLE, a minimum of replicas, and FAILOVER."""

import subprocess

from harness import contents, wait_until
from harness.replication import PROMPT, assert_in_step, catch_up, follow, syncs


def test_wait_counts_the_replicas_that_have_the_write(start_either, relay_to):
    primary = start_either(**PROMPT)
    relay = relay_to(primary)
    follow(start_either(**PROMPT), primary)
    far = follow(start_either(**PROMPT), relay)
    relay.hold()
    primary("SET", "key", 1)
    assert primary("WAIT", 1, 0) == 1
    assert primary("WAIT", 2, 50) == 1

    primary.shared.send("WAIT", 2, 0)
    relay.release()
    assert primary.shared.read() == 2
    assert far("GET", "key") == b"1"


def test_role(start_either):
    primary = start_either(**PROMPT)
    assert primary("ROLE") == [b"master", 0, []]
    replica = follow(start_either(**PROMPT), primary)
    primary("SET", "key", 1)
    catch_up(replica, primary)
    offset = primary.info()["master_repl_offset"]

    assert replica("ROLE") == [b"slave", b"127.0.0.1", primary.port, b"connected", offset]
    listed = [b"127.0.0.1", b"%d" % replica.port, b"%d" % offset]
    wait_until(lambda: primary("ROLE") == [b"master", offset, [listed]])


def test_writes_need_the_minimum_of_replicas(start_either):
    primary = start_either(**PROMPT, min_replicas_to_write=1)
    refusal = "NOREPLICAS Not enough good replicas to write."
    assert primary.shared.reply("SET", "key", 1) == refusal
    replica = follow(start_either(**PROMPT), primary)
    wait_until(lambda: primary.shared.reply("SET", "key", 1) == "OK")
    replica.kill()
    wait_until(lambda: primary.shared.reply("SET", "key", 1) == refusal)
    assert primary("GET", "key") == b"1"


def test_failover_swaps_the_roles_and_loses_nothing(start, relay_to):
    old = start()
    relay = relay_to(old)
    new = follow(start(), relay)
    relay.hold()
    old("SET", "acknowledged", 1)
    old("FAILOVER")
    assert old.info()["master_failover_state"] == "waiting-for-sync"
    writer = old.client()
    writer.send("SET", "held back", 1)
    wait_until(lambda: old.info()["blocked_clients"] == 1)

    relay.release()
    assert writer.read().startswith("READONLY")
    assert new("ROLE")[0] == b"master"
    assert new("INCR", "acknowledged") == 2
    assert_in_step(old, new)
    assert syncs(new) == (0, 1)


def test_a_failover_that_times_out_leaves_the_roles(start, relay_to):
    primary = start()
    relay = relay_to(primary)
    follow(start(), relay)
    relay.hold()
    primary("SET", "key", 1)
    primary("FAILOVER", "TIMEOUT", 50)
    assert primary("INCR", "key") == 2
    assert primary.info()["master_failover_state"] == "no-failover"


def test_blocked_clients_are_released_when_the_role_changes(start_either):
    demoted = start_either(**PROMPT)
    waiter = demoted.client()
    waiter.send("BLPOP", "list", 0)
    wait_until(lambda: demoted.info()["blocked_clients"])
    follow(demoted, start_either(**PROMPT), wait=False)
    assert waiter.read().startswith("UNBLOCKED")


def test_what_a_blocked_client_takes_is_replicated(start):
    primary = start()
    replica = follow(start(), primary)
    waiter = primary.client()
    waiter.send("BLMOVE", "from", "to", "LEFT", "RIGHT", 0)
    wait_until(lambda: primary.info()["blocked_clients"])
    primary("RPUSH", "from", "a", "b")
    assert waiter.read() == b"a"
    assert_in_step(replica, primary)


def test_field_ttls_are_sent_in_the_format_that_the_replica_reads(start_cowbell):
    primary = start_cowbell(repl_diskless_sync="no")

    def signature(*replconf):
        replica = primary.client()
        replica("REPLCONF", *replconf)
        replica.send("SYNC")
        next(line for line in replica.stream if line.startswith(b"$"))
        return replica.stream.read(9)

    assert signature("version", "9.1.0") == b"REDIS0010"
    primary("HSETEX", "hash", "EX", 1000, "FIELDS", 1, "field", 1)
    assert signature("version", "9.1.0") == b"VALKEY080"
    assert signature("capa", "psync2") == b"REDIS0012"


def test_redis_cli_takes_a_backup(start, start_redis, tmp_path):
    primary = start()
    primary("DEBUG", "POPULATE", 1000)
    subprocess.run(["redis-cli", "-p", str(primary.port), "--rdb", tmp_path / "dump.rdb"],
                   check=True, timeout=60)
    assert contents(start_redis(dir=tmp_path)) == contents(primary)


def test_a_replica_that_loads_for_longer_than_the_timeout_is_kept(start, start_either):
    primary = start()
    primary("CONFIG", "SET", "repl-timeout", 2, "rdbcompression", "no")
    primary("DEBUG", "POPULATE", 4000, "key", 10_000)
    replica = start_either(**PROMPT, key_load_delay=1000)
    assert_in_step(follow(replica, primary), primary)
    assert "silent" not in primary.log()


def test_a_refusal_is_not_written_into_a_replicas_stream(start):
    primary = start()
    primary("ACL", "SETUSER", "copier", "on", "nopass", "+sync")
    replica = primary.client()
    replica("AUTH", "copier", "")
    replica.send("SYNC")
    wait_until(lambda: primary.info("replication")["connected_slaves"])
    replica.send("REPLCONF", "ACK", 0)
    assert b"NOPERM" not in replica.stream.read()


def test_a_wait_that_was_unblocked_does_not_end_a_later_one(start, relay_to):
    primary = start()
    relay = relay_to(primary)
    replica = follow(start(), relay)
    relay.hold()
    waiter = primary.client()
    number = waiter("CLIENT", "ID")
    waiter("SET", "key", 1)
    waiter.send("WAIT", 1, 0)
    wait_until(lambda: primary("CLIENT", "UNBLOCK", number, "ERROR"))
    waiter.read()
    waiter.send("BLPOP", "queue", 0)
    relay.release()
    catch_up(replica, primary)
    primary("SET", "key", 2)
    assert primary("WAIT", 1, 0) == 1
    primary("RPUSH", "queue", "job")
    assert waiter.read() == [b"queue", b"job"]


def test_the_backlog_may_be_as_large_as_the_machine_and_no_larger(start):
    primary = start()
    replica = follow(start(), primary)
    memory = primary.info("memory")["total_system_memory"]
    assert "between" in primary.shared.reply("CONFIG", "SET", "repl-backlog-size", memory + 1)
    primary("CONFIG", "SET", "repl-backlog-size", memory)
    primary("SET", "key", 1)
    assert_in_step(replica, primary)
