"""Holds the kernel probes to what a process knows of itself, here and in guests."""

import pytest

pytest.register_assert_rewrite("probes.rig", "probes.truth")
