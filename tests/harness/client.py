"""A client that hides nothing: no retries, no decoding and no conversion of replies."""

import socket
from typing import Any, Iterable, Sequence

from harness.resp import Argument, Error, encode, read_reply


class ReplyError(Exception):
    pass


def _info_value(text: str) -> Any:
    if "=" in text:
        pairs = (item.partition("=") for item in text.split(","))
        return {name: _info_value(value) for name, _, value in pairs}
    if text.removeprefix("-").isdigit() and len(text) <= 20:
        return int(text)
    if text.removeprefix("-").replace(".", "", 1).isdigit() and "." in text:
        return float(text)
    return text


def parse_info(text: bytes) -> dict[str, Any]:
    """INFO's fields. Numbers become numbers, and `a=1,b=2` a dictionary."""
    lines = text.decode(errors="backslashreplace").splitlines()
    fields = (line.partition(":") for line in lines if line and not line.startswith("#"))
    return {name: _info_value(value) for name, _, value in fields}


class Client:
    def __init__(self, connection: socket.socket, exact_nulls: bool = False) -> None:
        """Takes over a connected socket, which may be a TLS or a Unix one."""
        self.socket = connection
        self.stream = connection.makefile("rb")
        self._exact_nulls = exact_nulls

    @classmethod
    def connect(cls, port: int, timeout: float = 60, exact_nulls: bool = False) -> "Client":
        connection = socket.create_connection(("127.0.0.1", port), timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(connection, exact_nulls)

    def __call__(self, *command: Argument) -> Any:
        """Runs a command, and raises ReplyError if it fails."""
        reply = self.reply(*command)
        if isinstance(reply, Error):
            raise ReplyError(reply)
        return reply

    def reply(self, *command: Argument) -> Any:
        """Runs a command, and returns an Error if it fails."""
        self.send(*command)
        return self.read()

    def send(self, *command: Argument) -> None:
        self.socket.sendall(encode(command))

    def read(self) -> Any:
        return read_reply(self.stream, self._exact_nulls)

    def pipeline(self, commands: Iterable[Sequence[Argument]]) -> list[Any]:
        """Every command's reply, errors included."""
        requests = [encode(command) for command in commands]
        replies: list[Any] = []
        for start in range(0, len(requests), 1000):
            batch = requests[start:start + 1000]
            self.socket.sendall(b"".join(batch))
            replies += [self.read() for _ in batch]
        return replies

    def info(self, *sections: str) -> dict[str, Any]:
        return parse_info(self("INFO", *sections))

    def is_closed_by_server(self) -> bool:
        """Waits for the next byte, and tells whether the end came instead."""
        try:
            return self.stream.read(1) == b""
        except ConnectionResetError:
            return True

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
