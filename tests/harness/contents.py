"""Everything that a server holds, read with ordinary commands so that any two can be compared."""

from typing import Any, NamedTuple, Optional

from harness.client import Client
from harness.resp import Argument, Error
from harness.server import Server


class Stored(NamedTuple):
    type: str
    value: Any
    expiry: Optional[int]  # Unix time in milliseconds.


def _pairs(flat: list[Any]) -> dict[Any, Any]:
    return dict(zip(flat[::2], flat[1::2]))


def _read_command(kind: str, key: bytes) -> list[Argument]:
    commands: dict[str, list[Argument]] = {
        "string": ["GET", key],
        "list": ["LRANGE", key, 0, -1],
        "set": ["SMEMBERS", key],
        "hash": ["HGETALL", key],
        "zset": ["ZRANGE", key, 0, -1, "WITHSCORES"],
        "stream": ["XINFO", "STREAM", key, "FULL", "COUNT", 0],
    }
    return commands[kind]


def _stream(reply: list[Any]) -> dict[str, Any]:
    """Leaves out the layout in memory, and times that differ between two runs."""
    stream = _pairs(reply)
    groups = {}
    for group in map(_pairs, stream[b"groups"]):
        groups[group[b"name"]] = {
            "last_delivered": group[b"last-delivered-id"],
            "entries_read": group[b"entries-read"],
            "pending": [(id_, owner) for id_, owner, *_ in group[b"pending"]],
            "deliveries": [count for *_, count in group[b"pending"]],
            "consumers": sorted(_pairs(consumer)[b"name"] for consumer in group[b"consumers"]),
        }
    return {"entries": stream[b"entries"], "last_id": stream[b"last-generated-id"],
            "max_deleted_id": stream[b"max-deleted-entry-id"],
            "entries_added": stream[b"entries-added"], "groups": groups}


def _hash(client: Client, key: bytes, reply: list[Any]) -> dict[bytes, Any]:
    fields = _pairs(reply)
    expiries = client.reply("HPEXPIRETIME", key, "FIELDS", len(fields), *fields)
    if not isinstance(expiries, Error):  # Redis 7.0 has no such command, and no such TTLs.
        for field, expiry in zip(list(fields), expiries):
            if expiry >= 0:
                fields[field] = (fields[field], expiry)
    return fields


def _value(client: Client, key: bytes, kind: str, reply: Any) -> Any:
    assert not isinstance(reply, Error), f"reading {key!r}: {reply}"
    if kind == "set":
        return sorted(reply)
    if kind == "hash":
        return _hash(client, key, reply)
    if kind == "zset":
        return [(member, float(score)) for member, score in _pairs(reply).items()]
    return _stream(reply) if kind == "stream" else reply


def contents(server: Server) -> dict[tuple[int, bytes], Stored]:
    """Every key, by database and name. A hash field with a TTL is (value, expiry)."""
    found = {}
    with server.client() as client:
        for name in client.info("keyspace"):
            db = int(name.removeprefix("db"))
            client("SELECT", db)
            keys = client("KEYS", "*")
            kinds = client.pipeline(("TYPE", key) for key in keys)
            live = [(key, kind) for key, kind in zip(keys, kinds) if kind != "none"]
            replies = client.pipeline(_read_command(kind, key) for key, kind in live)
            expiries = client.pipeline(("PEXPIRETIME", key) for key, _ in live)
            for (key, kind), reply, expiry in zip(live, replies, expiries):
                if expiry != -2:
                    found[db, key] = Stored(str(kind), _value(client, key, kind, reply),
                                            None if expiry == -1 else expiry)
    return found


def drop_from_groups(keys: dict[Any, Any], field: str) -> None:
    """Leaves one fact about every stream's consumer groups out of a comparison."""
    for stored in keys.values():
        if isinstance(stored, Stored) and stored.type == "stream":
            for group in stored.value["groups"].values():
                del group[field]
