"""RESP2 and RESP3, with a Python type for each reply type.

Bulk strings are bytes, integers int, booleans bool and arrays list. The others are below.
"""

import enum
from typing import IO, Any, Iterable, Union

Argument = Union[bytes, str, int, float]


class Status(str):
    pass


class Error(str):
    pass


class BigNumber(int):
    pass


class Verbatim(bytes):
    """The text, without its format prefix."""

    format = b""


class Double(float):
    text = b""


class Map(dict[Any, Any]):
    pass


class Set(list[Any]):
    pass


class Push(list[Any]):
    pass


class Null(enum.Enum):
    BULK = b"$"
    ARRAY = b"*"
    RESP3 = b"_"


def to_bytes(argument: Argument) -> bytes:
    return argument if isinstance(argument, bytes) else str(argument).encode()


def encode(command: Iterable[Argument]) -> bytes:
    words = [to_bytes(word) for word in command]
    return b"*%d\r\n" % len(words) + b"".join([b"$%d\r\n%b\r\n" % (len(w), w) for w in words])


def _read_blob(stream: IO[bytes], size: int) -> bytes:
    blob = stream.read(size + 2)
    if len(blob) < size + 2:
        raise ConnectionError("the server closed the connection inside a reply")
    if blob[size:] != b"\r\n":
        raise ValueError(f"a bulk string does not end with CRLF: {blob[-40:]!r}")
    return blob[:size]


def read_reply(stream: IO[bytes], exact_nulls: bool = False) -> Any:
    """Reads one reply, skipping attributes. Nulls are None, or a Null under `exact_nulls`."""
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError(f"the server closed the connection after {line!r}")
    kind, rest = line[:1], line[1:-2]
    if kind == b":":
        return int(rest)
    if kind == b"_" or (rest == b"-1" and kind in b"$*"):
        return Null(kind) if exact_nulls else None
    if kind == b"$":
        return _read_blob(stream, int(rest))
    if kind in b"+-":
        return (Status if kind == b"+" else Error)(rest.decode(errors="backslashreplace"))
    if kind in b"*~>":
        items = [read_reply(stream, exact_nulls) for _ in range(int(rest))]
        return items if kind == b"*" else Set(items) if kind == b"~" else Push(items)
    if kind in b"%|":
        items = [read_reply(stream, exact_nulls) for _ in range(2 * int(rest))]
        if kind == b"|":
            return read_reply(stream, exact_nulls)
        return Map(zip(items[::2], items[1::2]))
    if kind == b",":
        double = Double(rest)
        double.text = rest
        return double
    if kind == b"#":
        return rest == b"t"
    if kind == b"(":
        return BigNumber(rest)
    if kind == b"=":
        blob = _read_blob(stream, int(rest))
        verbatim = Verbatim(blob[4:])
        verbatim.format = blob[:3]
        return verbatim
    raise ValueError(f"not a reply: {line!r}")
