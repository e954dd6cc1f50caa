import functools

import pytest

from harness.relay import Relay
from harness.replication import PROMPT


@pytest.fixture
def start(start_cowbell):
    return functools.partial(start_cowbell, **PROMPT)


@pytest.fixture
def relay_to():
    relays = []

    def open_one(server):
        relays.append(Relay(server.port))
        return relays[-1]

    yield open_one
    for relay in relays:
        relay.close()
