"""What a replica's files hold after a sync or a promotion, and links that go wrong."""

import os
import resource

import pytest

from harness import contents, wait_until
from harness.persistence import kept_snapshots, limit_file_size, wait_for_children
from harness.replication import assert_in_step, catch_up, follow, is_linked, syncs

pytestmark = pytest.mark.slow

SLOW_US = 600_000_000
SAVES = {"save": "3600 1"}
LOGS = {"appendonly": "yes", "appendfsync": "always"}


def fill(server, count=10_000):
    server.shared.pipeline(["SET", f"key:{number}", number] for number in range(count))


@pytest.mark.parametrize("options", [
    SAVES, LOGS, {**SAVES, "repl_diskless_load": "swapdb"}, {**SAVES, **LOGS},
], ids=["rdb", "aof", "diskless", "both"])
def test_a_promoted_replica_restarts_with_what_it_synced(start, start_either, options):
    primary = start_either(repl_diskless_sync_delay=0)
    fill(primary)
    replica = start(**options, rdb_key_save_delay=SLOW_US)
    follow(replica, primary)("REPLICAOF", "NO", "ONE")
    assert replica.restart(kill=True)("DBSIZE") == 10_000
    if "save" in options:
        assert replica.restart(kill=True, appendonly="no")("DBSIZE") == 10_000


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_a_write_after_promotion_lands_on_the_synced_data(start, preamble):
    primary = start()
    fill(primary, 50)
    replica = start(**LOGS, aof_use_rdb_preamble=preamble, rdb_key_save_delay=20_000)
    replica("SET", "old", 1)
    follow(replica, primary)("REPLICAOF", "NO", "ONE")
    replica("SET", "new", 1)
    replica.restart(kill=True)
    assert (replica("DBSIZE"), replica("MGET", "old", "new")) == (51, [None, b"1"])


@pytest.mark.parametrize("options", [SAVES, LOGS], ids=["rdb", "aof"])
def test_a_replica_keeps_what_an_empty_primary_replaces(start, options):
    primary = start(**SAVES)
    replica = follow(start(**options), primary)
    fill(primary)
    catch_up(replica, primary)
    lost = contents(primary)
    # Later crashes, with little to lose, must not push the first snapshot out.
    for crash in range(5):
        primary.restart(kill=True)("SET", "crash", crash)
        assert_in_step(replica, primary)

    assert replica.info().get("rdb_kept_snapshots") == 3
    assert replica.info()["rdb_last_kept_snapshot_time"] > 0
    name = max(kept_snapshots(replica), key=lambda kept: kept["bytes"])["name"]
    assert name in replica.log()
    replica("REPLICAOF", "NO", "ONE")
    replica("SNAPSHOT", "RESTORE", name)
    assert contents(replica) == lost


@pytest.mark.parametrize("options", [SAVES, LOGS], ids=["rdb", "aof"])
def test_nothing_is_kept_when_the_same_history_goes_on(start, options):
    primary = start(repl_backlog_size=16384)
    fill(primary, 10)
    replica = follow(start(**options), primary)
    if options is LOGS:  # Which history it follows is written down after the link has come up.
        ledger = replica.dir / "appendonlydir/appendonly.aof.ledger"
        wait_until(lambda: ledger.exists() and "follows" in ledger.read_text(), "the ledger")
    replica.kill()
    fill(primary)
    assert_in_step(replica.start(replicaof=["127.0.0.1", primary.port]), primary)
    assert syncs(primary)[0] == 2
    assert kept_snapshots(replica) == []


@pytest.mark.parametrize("saved", [False, True])
def test_a_primary_with_a_password_takes_its_lost_writes_back(start, saved):
    primary = start(**SAVES, requirepass="secret", recover_from_replicas="yes")
    replica = follow(start(requirepass="secret", masterauth="secret",
                           replica_serve_stale_data="no"), primary)
    wait_until((primary.dir / "dump.rdb.replicas").exists)
    primary("SET", "early", 1)
    if saved:
        primary("SAVE")
    primary("SET", "confirmed", 1)
    assert primary("WAIT", 1, 0) == 1
    assert primary.restart(kill=True)("MGET", "early", "confirmed") == [b"1", b"1"]
    assert_in_step(replica, primary)
    primary.stop()
    assert not (primary.dir / "dump.rdb.replicas").exists()


def test_data_that_cannot_be_kept_is_not_replaced(start):
    primary, replica = start(), start(**SAVES)
    primary("SET", "theirs", 1)
    replica("SET", "ours", os.urandom(200_000))
    limit_file_size(replica, 100_000)
    follow(replica, primary, wait=False)
    wait_until(lambda: "kept-snapshots-max" in replica.info().get("master_link_error", ""))
    assert replica("KEYS", "*") == [b"ours"]
    replica("CONFIG", "SET", "kept-snapshots-max", 0)
    assert_in_step(replica, primary)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_replica_that_evicts_goes_on_without_a_stale_value(start, in_transaction):
    primary = start()
    replica = follow(start(replica_ignore_maxmemory="no", maxmemory_policy="volatile-random"),
                     primary)
    primary("SET", "target", "stale")
    primary("SET", "source", "fresh", "EX", 3600)
    catch_up(replica, primary)
    replica("CONFIG", "SET", "maxmemory", 1)
    wait_until(lambda: not replica("EXISTS", "source"))
    replica("CONFIG", "SET", "maxmemory", "1gb")

    rename = [["RENAME", "source", "target"]]
    primary.shared.pipeline([["MULTI"], ["SET", "x", 1], *rename, ["EXEC"]]
                            if in_transaction else rename)
    primary("SET", "later", 1)
    wait_until(lambda: replica("EXISTS", "later") or replica.info().get("master_link_stopped"))
    assert replica("MGET", "later", "target") == [b"1", None]
    assert syncs(primary) == (1, 0)


def test_a_replica_whose_data_has_drifted_takes_a_full_sync_unaided(start):
    primary = start()
    replica = follow(start(replica_read_only="no"), primary)
    replica("SET", "key", "a string")
    primary("RPUSH", "key", "a list")
    wait_until(lambda: syncs(primary)[0] == 2 or replica.info().get("master_link_stopped"))
    assert not replica.info().get("master_link_stopped")
    assert_in_step(replica, primary)


def test_a_replica_whose_disk_is_full_reads_as_down_and_catches_up(start):
    primary = start()
    replica = follow(start(appendonly="yes"), primary)
    wait_for_children(replica)
    limit_file_size(replica, 50_000)
    primary("SET", "large", "x" * 100_000)
    wait_until(lambda: not is_linked(replica), "the link to read as down", timeout=20)
    assert "File too large" in replica.info()["master_link_error"]
    primary("SET", "meanwhile", 1)
    assert primary("WAIT", 1, 1) == 0

    limit_file_size(replica, resource.RLIM_INFINITY)
    assert_in_step(replica, primary)
    assert syncs(primary) == (1, 1)
    assert contents(replica.restart()) == contents(primary)


@pytest.mark.parametrize("reload", [["LOADAOF"], ["RELOAD", "NOSAVE"], ["RELOAD"]], ids=" ".join)
def test_a_replica_ends_equal_to_a_primary_that_reloaded(start, reload):
    primary = start(appendonly="yes")
    replica = follow(start(), primary)
    primary.shared.pipeline([["RPUSH", "list", 1], ["SAVE"], ["RPUSH", "list", 2]])
    catch_up(replica, primary)
    primary("DEBUG", *reload)
    primary("RPUSH", "list", 3)
    assert_in_step(replica, primary)


def test_a_promotion_while_the_old_data_is_being_kept_leaves_that_data(start):
    primary, replica = start(), start(**LOGS, rdb_key_save_delay=SLOW_US)
    primary("SET", "theirs", 1)
    replica("SET", "ours", 1)
    follow(replica, primary, wait=False)
    wait_until(lambda: replica.info()["rdb_bgsave_in_progress"] and replica.child())
    replica("REPLICAOF", "NO", "ONE")
    replica("SET", "later", 1)
    wait_for_children(replica)
    assert sorted(replica.restart(kill=True)("KEYS", "*")) == [b"later", b"ours"]


def test_stopped_replicas_share_one_copy_of_the_stream(start, relay_to):
    primary = start()
    relays = [relay_to(primary) for _ in range(4)]
    replicas = [follow(start(), relay) for relay in relays]
    for relay in relays:
        relay.hold()
    for number in range(60):
        primary("SET", "key", b"%d" % number + bytes(1 << 20))
    assert 30 << 20 < primary.info()["mem_total_replication_buffers"] < 70 << 20
    for relay, replica in zip(relays, replicas):
        relay.release()
        assert_in_step(replica, primary)
    wait_until(lambda: primary.info()["mem_total_replication_buffers"] < 4 << 20)
