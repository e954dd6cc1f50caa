"""When a replica goes on where it stopped, and what a full sync that fails leaves behind."""

import random

import pytest

from harness import contents, wait_until
from harness.random_commands import random_writes
from harness.replication import assert_in_step, catch_up, follow, is_linked, syncs


def write(server, seed):
    server.shared.pipeline(random_writes(seed, 300))


def fill(server, keys, size=1000):
    chance = random.Random(keys)
    server.shared.pipeline(("SET", f"key:{n}", chance.randbytes(size)) for n in range(keys))


def test_a_restarted_replica_goes_on(start):
    primary = start()
    replica = follow(start(replicaof=["127.0.0.1", primary.port]), primary)
    write(primary, 1)
    on_five = primary.client(db=5)
    on_five("SET", "before", 1)
    catch_up(replica, primary)
    replica.shared.send("SHUTDOWN", "SAVE")
    replica.wait_for_exit()
    on_five("SET", "after", 2)

    assert_in_step(replica.start(), primary)
    assert syncs(primary) == (1, 1)


def test_replicas_go_on_with_a_restarted_primary(start):
    primary = start(save=[3600, 1])
    replica = follow(start(), primary)
    # A stop waits only for replicas that are online, which comes once the sync's child has ended.
    assert primary("WAIT", 1, 0) == 1
    write(primary, 1)
    primary.restart()
    write(primary, 2)

    assert_in_step(replica, primary)
    assert syncs(primary) == (0, 1)


def test_a_primary_that_lost_writes_gives_a_full_sync(start):
    primary = start()
    replica = follow(start(), primary)
    write(primary, 1)
    primary("SAVE")
    primary("SET", "lost", 1)
    catch_up(replica, primary)
    primary.restart(kill=True)
    write(primary, 2)

    assert_in_step(replica, primary)
    assert replica("EXISTS", "lost") == 0
    assert syncs(primary) == (1, 0)


def test_a_chain_goes_on_after_its_middle_is_promoted(start):
    head = start()
    middle = follow(start(), head)
    head.client(db=3)("SET", "early", 1)
    catch_up(middle, head)
    tail = follow(start(), middle)
    head.client(db=3)("SET", "late", 1)
    write(head, 1)
    assert_in_step(tail, head)

    middle("REPLICAOF", "NO", "ONE")
    write(middle, 2)
    assert_in_step(tail, middle)
    assert syncs(middle) == (1, 1)


@pytest.mark.parametrize("load", ["disabled", "swapdb"])
def test_a_broken_sync_leaves_the_old_data(start, relay_to, load):
    primary, replica = start(), start(repl_diskless_load=load)
    fill(primary, 1000)
    write(replica, 1)
    old = contents(replica)
    relay = relay_to(primary)
    relay.hold(after=500_000)
    follow(replica, relay, wait=False)
    wait_until(lambda: relay.is_holding)
    relay.cut()
    wait_until(lambda: "master_link_error" in replica.info())

    assert contents(replica) == old
    wait_until(lambda: not list(replica.dir.glob("*.rdb")), "the partial file to go")
    relay.release()
    assert_in_step(replica, primary)


def test_a_replica_restarts_from_its_aof_with_the_primarys_data(start):
    primary, replica = start(), start(appendonly="yes")
    write(primary, 1)
    replica("SET", "its own", 1)
    follow(replica, primary)
    wait_until(lambda: not any(replica.info()[f"aof_rewrite_{state}"]
                               for state in ("scheduled", "in_progress")))
    write(primary, 2)
    catch_up(replica, primary)

    assert contents(replica.restart()) == contents(primary)


@pytest.mark.parametrize("diskless", ["yes", "no"])
def test_a_child_that_nobody_needs_is_ended(start, diskless):
    primary = start(rdb_key_save_delay=1_000_000, repl_diskless_sync=diskless)
    fill(primary, 1000, size=10)
    replica = follow(start(), primary, wait=False)
    wait_until(lambda: primary.info()["rdb_bgsave_in_progress"])
    replica.kill()

    wait_until(lambda: not primary.info()["rdb_bgsave_in_progress"])
    assert primary.info()["rdb_last_bgsave_status"] == "ok"


def test_replicas_that_arrive_together_share_a_fork(start):
    primary = start(repl_diskless_sync_delay=3600, repl_diskless_sync_max_replicas=2)
    fill(primary, 3000)
    for replica in [follow(start(), primary, wait=False) for _ in range(2)]:
        assert_in_step(replica, primary)
    assert primary.info()["total_forks"] == 1


def test_a_full_sync_loop_is_named_and_slowed(start):
    primary = start(repl_backlog_size="16kb", rdb_key_save_delay=100_000,
                    client_output_buffer_limit=["replica", "64kb", 0, 0])
    fill(primary, 1000, size=10)
    replica = follow(start(), primary, wait=False)
    wait_until(lambda: primary("SET", "hot", "x" * 20_000) and "Full-sync loop" in primary.log())

    assert "try repl-backlog-size" in primary.log()
    assert not is_linked(replica)
    primary("CONFIG", "SET", "rdb-key-save-delay", 0)
    assert_in_step(replica, primary)
