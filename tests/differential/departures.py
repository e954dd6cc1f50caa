"""Where the peers disagree with each other, and so Cowbell with at least one of them.

docs/compatibility.md explains each. What is undefined for all of them is in replies.py.
"""

import itertools
import re
from typing import Any

from differential.replies import name_of
from harness import Double, Error, Map, Null
from harness.contents import Stored, drop_from_groups
from harness.peers import REDIS_7, REDIS_8, VALKEY
from harness.random_commands import Command

RELAYS = [b"return redis.pcall(unpack(ARGV))", b"return {redis.call(unpack(ARGV))}",
          b"redis.setresp(3) return redis.pcall(unpack(ARGV))"]
LOWEST = b"%d" % -2**63
RANGES = set(b"zcount zrange zrangebylex zrangebyscore zrangestore zremrangebyscore zrevrangebylex "
             b"zrevrangebyscore".split())
NUMBER = re.compile(rb"-?\d+(\.\d+)?(e[-+]\d+)?")

# Fields of replies that one side lacks, or that mean something else there.
IDEMPOTENCE = b"idmp-duration idmp-maxsize pids-tracked iids-tracked iids-added iids-duplicates"
UNSHARED_FIELDS = {
    REDIS_7: set(b"consumers entries-read lag".split()),
    REDIS_8: {*IDEMPOTENCE.split(), b"nacked-count"},
    VALKEY: set(b"databases entries-read lag".split()),
}

# Both refuse, and Cowbell keeps the words of Redis 7.0. The pattern is of the peer's.
REWORDED_IN_REDIS_8 = re.compile(
    r"ERR (unknown command '[^ ]*'$|Unbalanced 'xread|timeout is out of range)")
# Redis 7.0 takes these, and so does Cowbell. The pattern is of the newer peers' error.
STRICTER_SINCE_REDIS_7 = {
    b"bitcount": "syntax error|not an integer",
    b"bitpos": "syntax error|not an integer",
    b"getex": "invalid expire time|not an integer",
    b"xread": "timeout is out of range",
    b"sort": "can't be converted into double",
    b"sort_ro": "can't be converted into double",
}
# Their syntax has grown, so what Redis 7.0 refuses is taken, or refused otherwise.
GROWN_SINCE_REDIS_7 = set(b"zrank zrevrank command|getkeys command|getkeysandflags".split())


def inner(command: Command) -> Command:
    """The command that a relaying script runs."""
    return command[3:] if len(command) > 3 and command[1] in RELAYS else command


def _past_time_option(command: Command, now_ms: int) -> bool:
    return any(option.upper() in (b"EXAT", b"PXAT") and amount.isdigit() and
               int(amount) * (1000 if option.upper() == b"EXAT" else 1) <= now_ms
               for option, amount in zip(command[2:], command[3:]))


def _has_odd_range(command: Command) -> bool:
    """Valkey refuses these bounds, and counts a negative offset from the end in a large set."""
    return bool({b"", b"(", b" 1"} & {*command[2:]}) or any(
        option.upper() == b"LIMIT" and offset.startswith(b"-")
        for option, offset in zip(command, command[1:]))


def is_avoided(flavour: str, step: list[Command], now_ms: int) -> bool:
    """Whether it would leave the two servers with different data."""
    if flavour == VALKEY and step[:2] == [[b"MULTI"], [b"MULTI"]]:
        return True
    # A script gives a map's fields in any order, so the unshared ones cannot be told.
    if flavour != REDIS_8 and step[0][1:2] == RELAYS[2:] and step[0][3].upper() == b"XINFO":
        return True
    return any(_is_avoided(flavour, inner(command), now_ms) for command in step)


def _is_avoided(flavour: str, command: Command, now_ms: int) -> bool:
    name = name_of(command)
    if name == b"bitcount" and len(command) == 3:
        return flavour != VALKEY
    if flavour == VALKEY and name in RANGES and _has_odd_range(command):
        return True
    # They repeat the word in their error, line break and all.
    if flavour != REDIS_7 and name.startswith(b"function") and b"a\r\nb" in command:
        return True
    if flavour == REDIS_7:
        return name in (b"xread", b"xreadgroup") and b"+" in command
    if name in (b"lpos", b"lrem", b"lset", b"lindex"):
        return LOWEST in command or b"%d" % (2**63 - 1) in command
    if flavour == VALKEY and name.startswith((b"z", b"geo")) and b"0x10" in command:
        return True
    if flavour == VALKEY and name == b"hsetex":
        return (b"EX", b"0") in zip(command, command[1:]) or _past_time_option(command, now_ms)
    if name in (b"client|setinfo", b"client|setname", b"hello"):
        return b"\0" in command[-1]
    if name == b"config|set":
        return b"maxmemory-samples" in command
    return name == b"set" and _past_time_option(command, now_ms)


def field_expiry_times(step: list[Command], now_ms: int) -> set[int]:
    """Those that it may set. In that millisecond the peers' commands disagree on the field."""
    amounts = (int(word) * unit_ms for command in step if b"FIELDS" in command
               for word in command if word.isdigit() for unit_ms in (1, 1000))
    return {start + amount for amount in amounts for start in (0, now_ms)}


def _without_fields(reply: Any, names: set[bytes]) -> Any:
    if isinstance(reply, Map):
        return Map({name: _without_fields(value, names) for name, value in reply.items()
                    if name not in names})
    if type(reply) is not list:
        return reply
    if reply[:1] not in ([b"name"], [b"length"], [b"flags"], [b"commands"]):
        return [_without_fields(item, names) for item in reply]
    return [word for name, value in zip(reply[::2], reply[1::2]) if name not in names
            for word in (name, _without_fields(value, names))]


def _without_words(reply: Any, *words: bytes) -> Any:
    if type(reply) is bytes:
        return b" ".join(word for word in reply.split() if word not in words)
    if isinstance(reply, Map):
        return Map({name: _without_words(value, *words) for name, value in reply.items()})
    if isinstance(reply, list):
        return type(reply)(_without_words(item, *words) for item in reply if item not in words)
    return reply


def _by_value(reply: Any) -> Any:
    """Redis 7.0 prints 17 digits of a number, and the others nearly always the fewest that will do.
    Whether a zero keeps its sign depends on the set's encoding."""
    if type(reply) is list:
        return [*map(_by_value, reply)]
    if type(reply) is Double or type(reply) is bytes and NUMBER.fullmatch(reply):
        return b"%s %r" % (type(reply).__name__.encode(), float(reply) + 0.0)
    return reply


def shared_part(flavour: str, command: Command, reply: Any) -> Any:
    """Leaves out of either server's reply what only one of them has."""
    name = name_of(inner(command))
    if type(reply) is Error:
        return Error(reply.partition(" script: ")[0]) if flavour == VALKEY else reply
    if name.startswith((b"z", b"bz", b"geo", b"debug")):
        return _by_value(reply)
    if name.startswith(b"xinfo") or name == b"acl|getuser":
        reply = _without_fields(reply, UNSHARED_FIELDS[flavour])
    if flavour == REDIS_7:
        # It makes a consumer only when it gives it something.
        return type(reply).__name__ if name in (b"xinfo|consumers",
                                                b"xgroup|createconsumer") else reply
    if name in (b"acl|getuser", b"acl|list", b"acl|cat"):
        # They also list command rules that have no effect.
        return _without_words(reply, b"sanitize-payload", b"alldbs", b"array", b"+get", b"-set",
                              b"+config|get")
    if name == b"acl|dryrun" and type(reply) is bytes:
        return b"denied"
    if name == b"object|encoding" and flavour == VALKEY and reply in (b"raw", b"embstr", b"int"):
        return b"raw, embstr or int"
    if name == b"object|encoding" and reply in (b"listpack", b"quicklist", b"hashtable",
                                                b"skiplist"):
        return b"compact or not"
    return type(reply).__name__ if name in (b"module|list", b"role") else reply


def _is_rounded_up(ours: Any, theirs: Any) -> bool:
    """Valkey rounds a field's time to the nearest second."""
    if type(ours) is type(theirs) is list:
        return len(ours) == len(theirs) and all(map(_is_rounded_up, ours, theirs))
    return bool(ours == theirs or type(theirs) is int and theirs >= 0 and ours == theirs + 1)


def is_known(flavour: str, command: Command, ours: Any, theirs: Any) -> bool:
    """For two replies that differ."""
    name = name_of(inner(command))
    both_refuse = type(ours) is type(theirs) is Error
    if flavour == REDIS_7:
        if name == b"xsetid":
            return type(ours) is Error and "than current max_deleted_entry_id" in ours
        return (name in GROWN_SINCE_REDIS_7 and type(theirs) is Error and
                (both_refuse or ours == "QUEUED") or "BLOCK option" in str(theirs))
    if type(theirs) is Error and re.search(STRICTER_SINCE_REDIS_7.get(name, "^$"), theirs):
        return True
    if flavour == REDIS_8:
        return both_refuse and bool(REWORDED_IN_REDIS_8.match(theirs))
    if name in (b"httl", b"hexpiretime") and not both_refuse:
        return _is_rounded_up(ours, theirs)
    # It finds nothing unless the stream's last ID is that of an entry.
    if name == b"xread" and inner(command)[-1] == b"+" and type(theirs) is Null:
        return True
    return both_refuse or name in (b"readonly", b"readwrite", b"cluster|keyslot")


def parts_ways(command: Command, ours: Any, theirs: Any) -> bool:
    """After a known difference: whether only one of the servers has written."""
    words = inner(command)
    writes = name_of(words) == b"xsetid" or b"STORE" in map(bytes.upper, words)
    return writes and (type(ours) is Error) != (type(theirs) is Error)


def shared_contents(flavour: str, keys: dict[Any, Stored]) -> dict[Any, Stored]:
    unshared = {REDIS_7: ["consumers", "entries_read"], VALKEY: ["entries_read"]}
    for field in unshared.get(flavour, []):
        drop_from_groups(keys, field)
    return keys


def shared_events(flavour: str, events: list[str]) -> list[str]:
    # Valkey says `expired` or `hexpired` when it is given a time that has passed.
    unshared = {REDIS_7: ["xgroup-createconsumer", "xgroup-delconsumer"], VALKEY: ["del", "hdel"]}
    kept = [event for event in events if event not in unshared.get(flavour, [])]
    if flavour != VALKEY:
        return kept
    # Its MSETEX announces these two in the other order.
    runs = itertools.groupby(kept, lambda event: event in ("set", "expire"))
    return [event for loose, run in runs for event in (sorted(run) if loose else run)]
