"""Every tier of probes, on kernels that allow them all."""

import pytest

from probes.rig import Watcher
from probes.truth import Truth


@pytest.fixture(scope="class", params=["function", "kprobe", "tracepoint"])
def watcher(request, machine):
    started = Watcher(machine, request.param)
    print(started.mechanisms, started.obstacles)
    yield started
    started.process.kill()


@pytest.mark.usefixtures("guest")
class TestTier(Truth):
    pass
