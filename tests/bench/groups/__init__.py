"""Every group, in the order of the run and of the report."""

from bench.groups import (agent, eviction, expiry, forecast, growth, memory, save, soak, streams,
                          throughput, tuner)

GROUPS = [
    throughput.GROUP, memory.GROUP, save.GROUP, expiry.GROUP, eviction.GROUP, growth.GROUP,
    agent.GROUP, forecast.GROUP, save.VARIANTS_GROUP, tuner.GROUP, save.LARGE_GROUP, soak.GROUP,
    streams.GROUP,
]
