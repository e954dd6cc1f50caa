"""Figures from /proc. None of them is the server's own account of itself."""

import os
import platform
import re
import time
from pathlib import Path

MB = 1e6


def _bytes(path: str, *names: str) -> int:
    fields = dict(re.findall(r"^(\w+):\s+(\d+) kB", Path(path).read_text(), re.MULTILINE))
    return 1024 * sum(int(fields[name]) for name in names)


def resident_bytes(pid: int) -> int:
    return _bytes(f"/proc/{pid}/status", "VmRSS")


def host_anonymous_bytes() -> int:
    """Counts shared pages once, and the unmapped parts of split huge pages, which RSS misses."""
    return _bytes("/proc/meminfo", "AnonPages", "PageTables")


def available_bytes() -> int:
    return _bytes("/proc/meminfo", "MemAvailable")


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_seconds(pid: int) -> float:
    # The id that clock_getcpuclockid(3) returns. /proc/PID/stat counts only whole ticks.
    return time.clock_gettime((~pid << 3) | 2)


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    thp = re.findall(r"\[(\w+)", setting.read_text())[0] if setting.exists() else "absent"
    kernel = ".".join(re.findall(r"\d+", platform.release())[:2])
    return (f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
            f"{_bytes('/proc/meminfo', 'MemTotal') / 2**30:.0f} GiB, Linux {kernel}, THP {thp}")
