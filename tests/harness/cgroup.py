"""A real control group, version 1 or 2, for processes that a test starts."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

from harness.waiting import wait_until

MOUNT = Path("/sys/fs/cgroup")


class Cgroup:
    """Run a program under `prefix` to put it in the group. Leaving the block kills them all."""

    def __init__(self, controller: str) -> None:
        self.unified = (MOUNT / "cgroup.controllers").exists()
        parent = MOUNT
        if self.unified:
            (MOUNT / "cgroup.subtree_control").write_text("+" + controller)
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                parent = MOUNT / controller / path.lstrip("/")
        self.folder = Path(tempfile.mkdtemp(prefix="cowbell-test-", dir=parent))
        self.prefix = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.folder / "cgroup.procs")]

    def limit_memory(self, size: int) -> None:
        name = "memory.max" if self.unified else "memory.limit_in_bytes"
        (self.folder / name).write_text(str(size))

    def charged_bytes(self) -> int:
        """All that the group is charged for but cached files, and what the kernel keeps of them."""
        def number(name: str) -> int:
            return int((self.folder / name).read_text())

        # The cache may grow or shrink between two of these readings, which must not look like use.
        usage = "memory.current" if self.unified else "memory.usage_in_bytes"
        first = number(usage)
        words = (self.folder / "memory.stat").read_text().split()
        stat = dict(zip(words[::2], map(int, words[1::2])))
        cached = (stat["file"] + stat["slab_reclaimable"] if self.unified
                  else stat["total_cache"] + number("memory.kmem.usage_in_bytes"))
        return min(first, number(usage)) - cached

    def limit_cpu(self, quota_us: int, period_us: int) -> None:
        if self.unified:
            (self.folder / "cpu.max").write_text(f"{quota_us} {period_us}")
        else:
            (self.folder / "cpu.cfs_period_us").write_text(str(period_us))
            (self.folder / "cpu.cfs_quota_us").write_text(str(quota_us))

    def _remove(self) -> bool:
        for pid in (self.folder / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        with contextlib.suppress(OSError):
            self.folder.rmdir()
        return not self.folder.exists()

    def __enter__(self) -> "Cgroup":
        return self

    def __exit__(self, *_: object) -> None:
        wait_until(self._remove, "the cgroup to empty")
