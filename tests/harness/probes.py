"""Whether this machine lets the tests load probes."""

import functools
import os
from typing import Optional

from harness.agent import Agent
from harness.places import free_port


@functools.cache
def obstacle_to_probes() -> Optional[str]:
    if os.geteuid() != 0:
        return "they need root"
    with Agent(f"redis://127.0.0.1:{free_port()}") as agent:
        probes = agent.api("agent")["probes"]
    return None if any(probe["attached"] for probe in probes) else str(probes[0]["obstacle"])
