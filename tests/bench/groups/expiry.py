"""Keys that fall due in the same millisecond, and that nobody asks for."""

import time

from bench.load import SET, MeasurementFailed, fill, prober
from bench.rows import Row, figure, ratio
from bench.run import Group, Run, turns
from harness import Server

KEYS = 1_000_000
FEW = 50_000

DRAIN = Row("expiry.drain", "1 M expire at once: until all are gone (s)", ratio("≤", 1))
WAIT = Row("expiry.wait", "1 M expire at once: longest client wait (ms)", ratio("≤", 0.25))
HELD = {
    1: Row("expiry.held-1s", "50,000 expired among 950,000: held after 1 s (%)", figure("≤", 0),
           compared=False),
    5: Row("expiry.held-5s", "50,000 expired among 950,000: held after 5 s (%)", compared=False),
}


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


def _fill_due_together(server: Server, keys: int, allowance: float) -> float:
    """Returns the deadline, which is still to come."""
    for _ in range(5):
        deadline = time.time() + allowance + 0.2
        fill(server, keys, f"{SET} PXAT {int(deadline * 1000)}")
        if time.time() < deadline - 0.05:
            return deadline
        allowance *= 2
    raise MeasurementFailed("the keys fell due before they were all written")


def _measure_mass(run: Run) -> None:
    keys = run.count(KEYS)
    with run.servers() as servers:
        allowances = {}
        for name, server in turns(servers):
            allowances[name] = 1.2 * fill(server, keys, SET + " EX 86400").seconds
            server("FLUSHALL")
        for round_ in run.rounds:
            for name, server in turns(servers, round_):
                deadline = _fill_due_together(server, keys, allowances[name])
                with prober(server) as client:
                    _sleep_until(deadline - 0.01)
                    client.lap()
                    while server("DBSIZE"):
                        if time.time() > deadline + 120:
                            raise MeasurementFailed(f"{name} does not expire keys")
                        time.sleep(0.01)
                    run.record(DRAIN, name, time.time() - deadline)
                    run.record(WAIT, name, client.stop().longest_wait_ms)


def _measure_few(run: Run) -> None:
    few, lasting = run.count(FEW), run.count(KEYS - FEW)
    with run.servers() as servers:
        # Nothing here is short of CPU, so the servers wait out the seconds together.
        for server in servers.values():
            fill(server, lasting, SET + " EX 86400", first_key=few)
        deadline = time.time() + 0.2 + run.seconds(0.3) * len(servers)
        for server in servers.values():
            fill(server, few, f"{SET} PXAT {int(deadline * 1000)}")
        if time.time() > deadline:
            raise MeasurementFailed("the keys fell due before they were all written")
        for seconds, row in HELD.items():
            if run.wants(row):
                _sleep_until(deadline + seconds)
                for name, server in servers.items():
                    run.record(row, name, 100 * (server("DBSIZE") - lasting) / few)


def measure(run: Run) -> None:
    if run.wants(DRAIN, WAIT):
        _measure_mass(run)
    if run.wants(*HELD.values()):
        _measure_few(run)


GROUP = Group("expiry", "Expiry", [DRAIN, WAIT, *HELD.values()], measure)
