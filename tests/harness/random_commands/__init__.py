"""Seeded random commands, for the differential test and for tests that need varied data."""

from harness.random_commands.generator import Generator, random_writes
from harness.random_commands.grammar import Command

__all__ = ["Command", "Generator", "random_writes"]
