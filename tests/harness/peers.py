"""The servers that Cowbell is compared with: Redis 7.0, and those that COWBELL_PEERS names."""

import functools
import subprocess
from pathlib import Path

import pytest

from harness.persistence import NEWER_PEERS
from harness.places import redis_binary

REDIS_7, REDIS_8, VALKEY = "redis-7", "redis-8", "valkey"
PEERS = [redis_binary(), *NEWER_PEERS]


@functools.cache
def flavour_of(program: Path) -> str:
    version = subprocess.run([program, "--version"], capture_output=True, check=True).stdout
    if version.startswith(b"Valkey"):
        return VALKEY
    return REDIS_7 if version.startswith(b"Redis server v=7.0") else REDIS_8


def peer(flavour: str) -> Path:
    """Skips the test if there is none."""
    for program in PEERS:
        if flavour_of(program) == flavour:
            return program
    pytest.skip(f"{flavour} is missing: scripts/test installs it if micromamba is on PATH")
