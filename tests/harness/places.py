"""Where binaries are, and which ports are free."""

import collections
import os
import random
import shutil
import socket
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# More than any test needs, and few enough to keep descriptors below the 1024 that select() takes.
_MOST_CLAIMS = 300
_claims: collections.deque[socket.socket] = collections.deque()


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
    """A loopback port that no other test will be given while this one runs.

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
        if len(_claims) > _MOST_CLAIMS:
            _claims.popleft().close()
        return port
