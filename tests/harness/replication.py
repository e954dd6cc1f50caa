"""Making one server follow another, and waiting until it has caught up."""

from typing import Any, Union

from harness.contents import Stored, contents, drop_from_groups
from harness.persistence import NEWER_PEERS
from harness.places import binary
from harness.relay import Relay
from harness.server import Server
from harness.waiting import wait_until

# No delay before a sync, and no pings to move the offset or use up a relay's allowance.
PROMPT: dict[str, Any] = {"repl_diskless_sync_delay": 0, "repl_ping_replica_period": 3600,
                          "repl_timeout": 7200}


def follow(replica: Server, primary: Union[Server, Relay], wait: bool = True) -> Server:
    replica("REPLICAOF", "127.0.0.1", primary.port)
    if wait:
        wait_until(lambda: is_linked(replica), "the link to come up")
    return replica


def is_linked(replica: Server) -> bool:
    return replica.info("replication").get("master_link_status") == "up"


def catch_up(replica: Server, primary: Server) -> None:
    def position(server: Server) -> tuple[Any, Any]:
        info = server.info("replication")
        return info["master_replid"], info["master_repl_offset"]

    wait_until(lambda: is_linked(replica) and position(replica) == position(primary),
               "the replica to catch up")


def _replicated(keys: dict[Any, Stored], replica: Server, primary: Server) -> dict[Any, Stored]:
    """Leaves out what Redis and Valkey do not keep equal on their own replicas either."""
    if primary.program != binary():
        drop_from_groups(keys, "consumers")  # Not sent until they are given an entry.
        drop_from_groups(keys, "deliveries")  # Not sent when a consumer reads its history.
    if primary.program != binary() or replica.program in NEWER_PEERS:
        drop_from_groups(keys, "entries_read")  # Redis 7.0 does not send it, and Redis 8 caps it.
    return keys


def assert_in_step(replica: Server, primary: Server) -> None:
    catch_up(replica, primary)
    expected, found = (_replicated(contents(server), replica, primary)
                       for server in (primary, replica))
    assert expected
    assert found == expected, [(key, found.get(key), expected.get(key))
                               for key in found | expected if found.get(key) != expected.get(key)]
    assert replica.info("keyspace").keys() == primary.info("keyspace").keys()


def syncs(primary: Server) -> tuple[int, int]:
    """How many full and partial syncs it has served."""
    stats = primary.info("stats")
    return stats["sync_full"], stats["sync_partial_ok"]
