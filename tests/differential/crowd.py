"""Several clients on one server, whose commands may block or be paused, and a replica's link."""

import collections
import io
from typing import Any, Callable, Optional

from harness import Client, Push, Server, encode, wait_until
from harness.random_commands import Command
from harness.resp import read_reply

CLIENTS = 4
NO_LOOP = 1
END = b"end of the step"


class Stream:
    """What a server sends to a replica."""

    def __init__(self, server: Server, let_time_pass: Callable[[], None]) -> None:
        self._server = server
        self._link = server.client()
        self._link.send("PSYNC", "?", "-1")

        def online() -> bool:
            let_time_pass()
            return bool(server.info("replication").get("slave0", {}).get("state") == "online")
        wait_until(online, "the sync")
        while not (line := self._link.stream.readline()).startswith(b"$"):
            if line.startswith(b"+FULLRESYNC"):
                self._offset = int(line.split()[2])
        self._link.stream.read(int(line[1:]))
        self._database = b"0"

    def news(self) -> list[tuple[bytes, Command]]:
        """Each command since the last call, with its database."""
        end = self._server.info("replication")["master_repl_offset"]
        data = self._link.stream.read(end - self._offset)
        self._offset = end
        source = io.BytesIO(data)
        commands = []
        while source.tell() < len(data):
            name, *words = read_reply(source)
            if name.upper() == b"SELECT":
                self._database = words[0]
            elif name.upper() in (b"MULTI", b"EXEC"):
                commands.append((b"", [name.upper()]))
            elif name.upper() not in (b"PING", b"REPLCONF"):
                commands.append((self._database, [name.upper(), *words]))
        return commands


class Crowd:
    """The first two clients track the keys that they read."""

    def __init__(self, server: Server) -> None:
        self.driver = server.shared
        self._clients: list[Client] = [server.client(3, exact_nulls=True) for _ in range(CLIENTS)]
        self._ids = [client("CLIENT", "ID") for client in self._clients]
        self._clients[0]("CLIENT", "TRACKING", "ON")
        self._clients[NO_LOOP]("CLIENT", "TRACKING", "ON", "NOLOOP")
        self._steps = 0
        self.waiting: dict[int, str] = {}  # The name that each will have once its step is over.
        self.invalidated: list[collections.Counter[Optional[bytes]]] = [
            collections.Counter() for _ in self._clients]

    def send(self, number: int, commands: list[Command]) -> None:
        self._steps += 1
        self.waiting[number] = str(self._steps)
        tail: list[Any] = [("CLIENT", "SETNAME", self._steps), ("ECHO", END)]
        self._clients[number].socket.sendall(b"".join(map(encode, [*commands, *tail])))

    def release(self, number: int) -> Any:
        return self.driver("CLIENT", "UNBLOCK", self._ids[number])

    def settle(self) -> dict[int, list[Any]]:
        """Waits until each client is done or held up, and gives the replies of those done."""
        done: list[int] = []

        def settled() -> bool:
            lines = self.driver("CLIENT", "LIST", "ID", *self._ids).decode().splitlines()
            facts = sorted((dict(field.split("=", 1) for field in line.split()) for line in lines),
                           key=lambda fields: int(fields["id"]))
            done[:] = [each for each, name in self.waiting.items() if facts[each]["name"] == name]
            return all(each in done or "b" in facts[each]["flags"] for each in self.waiting)
        wait_until(settled, "the clients to settle")
        return {number: self._replies(number) for number in sorted(done)}

    def _replies(self, number: int) -> list[Any]:
        del self.waiting[number]
        replies = []
        while (reply := self._clients[number].read()) != END:
            if type(reply) is Push:
                self.invalidated[number].update(reply[1] if type(reply[1]) is list else [None])
            else:
                replies.append(reply)
        return replies[:-1]

    def close(self) -> None:
        for client in self._clients:
            client.close()
