"""Every group, in the order of the run and of the report."""

from bench.groups import (agent, costs, eviction, expiry, fleet, forecast, growth, memory, misses,
                          sampling, save, shapes, soak, streams, threads, throughput, tuner)

GROUPS = [
    throughput.GROUP, threads.GROUP, memory.GROUP, save.GROUP, shapes.GROUP, expiry.GROUP,
    eviction.GROUP, misses.GROUP, sampling.GROUP, growth.GROUP, costs.GROUP, streams.GROUP,
    agent.GROUP, fleet.GROUP, forecast.GROUP, save.VARIANTS_GROUP, tuner.GROUP, save.LARGE_GROUP,
    soak.GROUP,
]
