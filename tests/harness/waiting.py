"""Waiting on a condition instead of sleeping."""

import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], Optional[T]], what: str = "", timeout: float = 60) -> T:
    """Returns the first true value of `condition`. The timeout allows for a loaded machine."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
