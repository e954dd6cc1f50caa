"""Reduces a reply to what Redis defines about it. Every departure from exactness is in here."""

from typing import Any, Callable, Optional

from harness import Double, Error, Map, Set
from harness.random_commands import Command

Reducer = Callable[[Any], Any]


def exact(reply: Any) -> Any:
    """Keeps the RESP type, which equality between Python's values would ignore.

    A RESP3 map or set has no order.
    """
    kind = type(reply)
    if kind is bytes or kind is int:
        return reply
    if kind is Map:
        return "Map", sorted(((exact(key), exact(item)) for key, item in reply.items()), key=repr)
    if isinstance(reply, list):
        items = [item if type(item) is bytes else exact(item) for item in reply]
        return kind.__name__, sorted(items, key=repr) if kind is Set else items
    return kind.__name__, reply.text if kind is Double else reply


def kind_only(reply: Any) -> Any:
    return type(reply).__name__


def shape(reply: Any) -> Any:
    """For a reply that is drawn at random."""
    return (kind_only(reply), [*map(shape, reply)]) if isinstance(reply, list) else kind_only(reply)


def unordered(reply: Any) -> Any:
    if not isinstance(reply, (list, Map)):
        return exact(reply)
    kind, items = exact(reply)
    return kind, sorted(items, key=repr)


def unordered_pairs(reply: Any) -> Any:
    if type(reply) is not list:
        return unordered(reply)
    return sorted(zip(reply[::2], reply[1::2]))


def scanned(reduce: Reducer) -> Reducer:
    return lambda reply: (reply[0], reduce(reply[1])) if type(reply) is list else exact(reply)


def without(*names: bytes) -> Reducer:
    """For a map, or its flat form, that has fields of our own making."""
    def reduce(reply: Any) -> Any:
        if not isinstance(reply, (list, Map)):
            return exact(reply)
        pairs = reply.items() if isinstance(reply, Map) else zip(reply[::2], reply[1::2])
        return kind_only(reply), [(name, kind_only(value) if name in names else exact(value))
                                  for name, value in pairs]
    return reduce


def rules_unordered(reply: Any) -> Any:
    """Redis words a user's command rules in the order of a hash table."""
    if type(reply) is bytes:
        return sorted(reply.split())
    if type(reply) is Map:
        return {name: rules_unordered(value) for name, value in reply.items()}
    return [*map(rules_unordered, reply)] if isinstance(reply, list) else exact(reply)


def entries_unordered(reply: Any) -> Any:
    """For XREADGROUP CLAIM, among entries that have been idle equally long."""
    streams = reply.items() if isinstance(reply, Map) else reply if type(reply) is list else None
    return exact(reply) if streams is None else [(key, unordered(entries))
                                                 for key, entries in streams]


def geo_results(command: Command) -> Optional[Reducer]:
    options = {word.upper() for word in command}
    if b"ANY" in options:
        return shape
    return None if options & {b"ASC", b"DESC", b"COUNT"} else unordered


def _each(names: str, reduce: Reducer) -> dict[bytes, Reducer]:
    return dict.fromkeys(names.encode().split(), reduce)


REDUCERS = {
    **_each("smembers sinter sunion sdiff keys hkeys hvals function|list command|list acl|cat "
            "acl|users", unordered),
    **_each("spop srandmember hrandfield zrandmember randomkey acl|genpass", shape),
    b"waitaof": shape,  # Only Cowbell keeps an AOF here.
    # These describe the server's own memory, build or connections.
    **_each("dump function|dump memory|usage memory|doctor memory|malloc-stats object|refcount "
            "object|idletime info lolwut lastsave client|id client|info client|list command|count "
            "latency|doctor command memory|stats hotkeys|get", kind_only),
    b"hgetall": unordered_pairs,
    **_each("scan sscan", scanned(unordered)),
    **_each("hscan zscan", scanned(unordered_pairs)),
    # Redis calls the integer that INCRBYFLOAT leaves "embstr".
    b"object|encoding": lambda reply: exact(b"embstr" if reply == b"int" else reply),
    **_each("acl|list acl|getuser", rules_unordered),
    b"hello": without(b"id", b"server", b"version", b"modules"),
    b"xinfo|stream": without(b"radix-tree-keys", b"radix-tree-nodes"),
}
CONTAINERS = set(b"acl client cluster command commandlog config function hotkeys latency memory "
                 b"module object pubsub script slowlog xgroup xinfo".split())


def name_of(command: Command) -> bytes:
    name = command[0].lower()
    return name + b"|" + command[1].lower() if name in CONTAINERS and len(command) > 1 else name


def reducer_for(command: Command) -> Optional[Reducer]:
    """None if the reply must match exactly."""
    name = name_of(command)
    if name.startswith((b"georadius", b"geosearch")):
        return geo_results(command)
    if name == b"xreadgroup" and b"CLAIM" in command:
        return entries_unordered
    if name in (b"hscan", b"zscan") and command[-1] in (b"NOVALUES", b"NOSCORES"):
        return scanned(unordered)
    # Redis 7.0 overflows as it negates this rank.
    if name == b"lpos" and b"%d" % -2**63 in command:
        return lambda reply: None
    return kind_only if name.endswith(b"|help") else REDUCERS.get(name)


def reduced(command: Command, reply: Any) -> Any:
    return exact(reply) if type(reply) is Error else (reducer_for(command) or exact)(reply)
