"""The agent's forecast for the third save of a steady load, against its record of that save."""

import time

from bench.daemon import agent_beside
from bench.groups import save
from bench.load import fill
from bench.rows import Row, figure
from bench.run import Group, Run, turns
from harness import wait_until

KEYS = 2_000_000
ROWS = {
    "fork_seconds": Row("forecast.fork", "Error in the fork time (%)", figure("≤", 25),
                        compared=False),
    "extra_memory_bytes": Row("forecast.memory", "Error in the extra memory (%)", figure("≤", 25),
                              compared=False),
}


def measure(run: Run) -> None:
    keys = run.count(KEYS)
    with run.servers(pinned=False) as servers:
        for _, server in turns(servers):
            fill(server, keys, value_bytes=save.VALUE_BYTES)
        for number in run.rounds:
            for name, server in turns(servers, number):
                # A new agent knows no earlier save.
                with agent_beside(server) as agent, save.steady_writes(server, keys) as writes:
                    for count in (1, 2, 3):
                        time.sleep(run.seconds(1.5))
                        forecast = agent.api("targets")[0]["forecast"]
                        save.save(server, writes)
                        wait_until(lambda: len(agent.api("saves")) == count, "the save's record")
                    third = agent.api("saves")[-1]
                for field, row in ROWS.items():
                    run.record(row, name, 100 * abs(forecast[field] / third[field] - 1))


GROUP = Group("forecast", "The forecast of a third save", list(ROWS.values()), measure)
