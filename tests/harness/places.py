"""Where binaries are, and which ports are free."""

import os
import random
import shutil
import socket
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_claims: list[socket.socket] = []


def build_folder() -> Path:
    return ROOT / os.environ.get("COWBELL_BUILD", "build")


def binary(name: str = "cowbell-server") -> Path:
    return build_folder() / "bin" / name


def redis_binary() -> Path:
    """The reference server: Redis 7.0."""
    path = shutil.which("redis-server")
    if path is None:
        raise FileNotFoundError("redis-server is not on PATH; scripts/test installs it")
    return Path(path)


def free_port() -> int:
    """A loopback port that no other test will be given while this process lives.

    It lies below the range of outgoing connections, so it stays free across a server's restart.
    Test processes agree on who has it by binding an abstract Unix socket named after it.
    """
    choose = random.SystemRandom()
    while True:
        port = choose.randrange(20000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0cowbell-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return port
