"""Every group, in the order of the run and of the report."""

from bench.groups import (agent, costs, eviction, expiry, forecast, growth, memory, save, shapes,
                          soak, streams, threads, throughput, tuner)

GROUPS = [
    throughput.GROUP, threads.GROUP, memory.GROUP, save.GROUP, shapes.GROUP, expiry.GROUP,
    eviction.GROUP, growth.GROUP, costs.GROUP, streams.GROUP, agent.GROUP, forecast.GROUP,
    save.VARIANTS_GROUP, tuner.GROUP, save.LARGE_GROUP, soak.GROUP,
]
