"""A loopback relay that can delay or cut what a server sends, as a bad network does."""

import contextlib
import socket
import threading
from typing import Optional

from harness.places import free_port


class Relay:
    def __init__(self, server_port: int) -> None:
        self.port = free_port()
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets: list[socket.socket] = []
        self._changed = threading.Condition()
        self._allowance: Optional[int] = None
        threading.Thread(target=self._accept, daemon=True).start()

    def hold(self, after: int = 0) -> None:
        """Passes on this many more of the server's bytes, and keeps the rest back."""
        self._allow(after)

    def release(self) -> None:
        self._allow(None)

    @property
    def is_holding(self) -> bool:
        return self._allowance == 0

    def cut(self) -> None:
        """Closes the present connections, losing what was kept back."""
        with self._changed:
            for end in self._sockets:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._sockets.clear()
            self._changed.notify_all()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _allow(self, allowance: Optional[int]) -> None:
        with self._changed:
            self._allowance = allowance
            self._changed.notify_all()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (contextlib.suppress(OSError), client,
              socket.create_connection(("127.0.0.1", self._server_port)) as server):
            with self._changed:
                self._sockets += [client, server]
            threading.Thread(target=self._pass_up, args=(client, server), daemon=True).start()
            while data := server.recv(1 << 16):
                while data:
                    size = self._take(len(data), client)
                    client.sendall(data[:size])
                    data = data[size:]
            client.shutdown(socket.SHUT_RDWR)

    def _take(self, wanted: int, client: socket.socket) -> int:
        with self._changed:
            self._changed.wait_for(lambda: self._allowance != 0 or client not in self._sockets)
            if client not in self._sockets:
                raise ConnectionAbortedError
            if self._allowance is None:
                return wanted
            size = min(wanted, self._allowance)
            self._allowance -= size
            return size

    @staticmethod
    def _pass_up(client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 16):
                server.sendall(data)
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
