"""Many consumers that wait on one stream."""

import resource
import time

from bench.rows import Row, ratio
from bench.run import Group, Run, turns
from harness import Server, encode, wait_until

READERS = 5000
ENTRIES = 2000

WAKE = Row("streams.wake", "5,000 blocked in XREADGROUP: time for an XADD (µs)", ratio("≤", 1))


def _wait_for_blocked(server: Server, count: int) -> None:
    wait_until(lambda: bool(server.info("clients")["blocked_clients"] == count))


def _time_for_an_entry(server: Server, readers: int, entries: int) -> float:
    server("DEL", "jobs")
    server("XGROUP", "CREATE", "jobs", "workers", "$", "MKSTREAM")
    clients = [server.client() for _ in range(readers)]
    for number, client in enumerate(clients):
        # The second keeps it waiting once it has been served, so the crowd stays as large.
        client.socket.sendall(2 * encode(["XREADGROUP", "GROUP", "workers", number, "COUNT", 1,
                                          "BLOCK", 0, "STREAMS", "jobs", ">"]))
    _wait_for_blocked(server, readers)
    began = time.monotonic()
    server.shared.pipeline([("XADD", "jobs", "*", "field", "value")] * entries)
    seconds = time.monotonic() - began
    for client in clients:
        client.close()
    _wait_for_blocked(server, 0)
    return seconds / entries * 1e6


def measure(run: Run) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with run.servers() as servers:
        for round_ in run.rounds:
            for name, server in turns(servers, round_):
                run.record(WAKE, name,
                           _time_for_an_entry(server, run.count(READERS), run.count(ENTRIES)))


GROUP = Group("streams", "Blocked stream readers", [WAKE], measure)
