"""An agent beside one server, for the length of a `with` block."""

import contextlib
from typing import Iterator

from harness import Server, wait_until
from harness.agent import Agent


def metric(agent: Agent, name: str) -> float:
    """The sum of its series, from a new scrape."""
    return sum(agent.metrics().all(name))


def pid_of(agent: Agent) -> int:
    assert agent.process
    return agent.process.pid


@contextlib.contextmanager
def agent_beside(server: Server, **options: str) -> Iterator[Agent]:
    with Agent(server.url, prefix=(), env=None, **options) as agent:
        wait_until(lambda: metric(agent, "cowbell_target_process_found"), "the agent to find it")
        yield agent
