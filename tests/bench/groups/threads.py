"""I/O threads under 200 clients that do not pipeline. docs/benchmarks.md gives the method.

The load is redis-benchmark, which has TLS, percentiles and threads of its own.
"""

import csv
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple, Optional

from bench import machine
from bench.load import CPUS, MeasurementFailed, fill
from bench.rows import Row, figure
from bench.run import Group, Run, turns
from harness import Server, free_port, wait_until

KEYS = 1_000_000
CLIENTS = 200
REQUESTS = 100_000
# With cores to spare, the server and the load each get half. Otherwise both may use all.
HALF = len(CPUS) // 2
SERVER_CPUS, LOAD_CPUS = (CPUS[:HALF], CPUS[HALF:]) if HALF > 1 else (CPUS, CPUS)


class Sample(NamedTuple):
    per_second: float
    per_command_thread_second: float
    cpu_us_each: float
    p99_ms: float


class Case(NamedTuple):
    command: str
    tls: bool
    rate: Row
    gain: Row
    cpu: Row
    p99: Row

    @property
    def rows(self) -> list[Row]:
        return [self.rate, self.gain, self.cpu, self.p99]


def _case(command: str, tls: bool) -> Case:
    name = f"threads.{command.lower()}{'-tls' * tls}"
    title = command + " over TLS" * tls
    return Case(
        command, tls,
        Row(name, f"{title}: thousands per second of command-thread CPU", higher_is_better=True,
            compared=False),
        Row(f"{name}-gain", f"{title}: that figure over one thread's",
            None if tls else figure("≥", 4), higher_is_better=True, compared=False),
        Row(f"{name}-cpu", f"{title}: µs of CPU a request, all threads", compared=False),
        Row(f"{name}-p99", f"{title}: p99 latency, ms", compared=False))


CASES = [_case(command, tls) for tls in (False, True) for command in ("GET", "SET")]
IDLE = Row("threads.idle", "Idle with 8 threads, % of a core", figure("<", 1), compared=False)
CROWDED = Row("threads.crowded", "GET by the wall clock, 4 threads a core over one thread",
              figure("≥", 0.8), higher_is_better=True, compared=False)
SCALING = {threads: Row(f"threads.scale-{threads}",
                        f"GET by the wall clock with io-threads {threads}, thousands a second",
                        higher_is_better=True) for threads in (1, 2, 4, 8, 16)}


def _on(cpus: list[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cpus))]


def _command_thread_seconds(server: Server) -> float:
    return int(Path(f"/proc/{server.pid}/task/{server.pid}/schedstat").read_text().split()[0]) / 1e9


def _commands(server: Server) -> int:
    return int(server.info("stats")["total_commands_processed"])


def _sample(run: Run, server: Server, command: str = "GET", tls: bool = False,
            length: int = 1) -> Sample:
    requests = max(run.count(REQUESTS * length), 20_000)
    words = ["redis-benchmark", "--csv", "-t", command, "-c", CLIENTS, "-n", requests, "-d", 32,
             "-r", run.count(KEYS), "-p", server.directives["tls_port"] if tls else server.port,
             *(["--tls", "--insecure"] if tls else []),
             *(["--threads", HALF] if HALF > 1 else [])]
    before = _commands(server)
    with subprocess.Popen([*_on(LOAD_CPUS), *map(str, words)], stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True) as load:
        # The CPU is counted from when the connections and handshakes are done.
        wait_until(lambda: _commands(server) - before > 10 * CLIENTS or load.poll() is not None)
        began = _commands(server), _command_thread_seconds(server), machine.cpu_seconds(server.pid)
        output = load.communicate()[0]
    served = _commands(server) - began[0]
    if load.returncode or served < requests / 4:
        raise MeasurementFailed(f"redis-benchmark had {served} requests counted: {output}")
    reported = next(csv.DictReader(line for line in output.splitlines() if line.startswith('"')))
    return Sample(float(reported["rps"]), served / (_command_thread_seconds(server) - began[1]),
                  (machine.cpu_seconds(server.pid) - began[2]) / served * 1e6,
                  float(reported["p99_latency_ms"]))


def _start(run: Run, name: str, threads: int, certificate: Optional[Path] = None) -> Server:
    tls: dict[str, Any] = {} if certificate is None else {
        "tls_port": free_port(), "tls_cert_file": certificate, "tls_key_file": certificate,
        "tls_auth_clients": "no"}
    return Server(run.programs[name], prefix=_on(SERVER_CPUS), io_threads=threads,
                  io_threads_do_reads="yes", **tls)


def _measure_cases(run: Run, name: str, cases: list[Case]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        certificate = Path(folder) / "server.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-noenc", "-subj", "/CN=bench", "-keyout",
                        certificate, "-out", certificate], check=True, capture_output=True)
        with _start(run, name, 1, certificate) as one, _start(run, name, 2, certificate) as two:
            pair = {"one": one, "two": two}
            for _, server in turns(pair):
                fill(server, run.count(KEYS))
            for case in cases:
                for round_ in run.rounds:
                    took = {threads: _sample(run, server, case.command, case.tls)
                            for threads, server in turns(pair, round_)
                            if threads == "two" or run.wants(case.gain)}
                    rate = took["two"].per_command_thread_second
                    run.record(case.rate, name, rate / 1000)
                    run.record(case.cpu, name, took["two"].cpu_us_each)
                    run.record(case.p99, name, took["two"].p99_ms)
                    if "one" in took:
                        run.record(case.gain, name, rate / took["one"].per_command_thread_second)


def _measure_idle(run: Run, name: str) -> None:
    with _start(run, name, 8) as server:
        for _ in range(CLIENTS):
            server.client()("PING")
        for _ in run.rounds:
            began = machine.cpu_seconds(server.pid)
            time.sleep(run.seconds(1))
            run.record(IDLE, name, (machine.cpu_seconds(server.pid) - began) / run.seconds(1) * 100)


def _measure_crowded(run: Run, name: str) -> None:
    with _start(run, name, 1) as one, _start(run, name, min(4 * len(SERVER_CPUS), 128)) as many:
        pair = {"one": one, "many": many}
        for _, server in turns(pair):
            fill(server, run.count(KEYS))
        for round_ in run.rounds:
            rate = {threads: _sample(run, server).per_second
                    for threads, server in turns(pair, round_)}
            run.record(CROWDED, name, rate["many"] / rate["one"])


def _measure_scaling(run: Run, name: str, threads: int) -> None:
    with _start(run, name, threads) as server:
        fill(server, run.count(KEYS))
        for _ in run.rounds:
            # With threads, redis-benchmark notices its end only to a quarter of a second.
            run.record(SCALING[threads], name, _sample(run, server, length=30).per_second / 1000)


def measure(run: Run) -> None:
    for name in run.programs:
        if cases := [case for case in CASES if run.wants(*case.rows)]:
            _measure_cases(run, name, cases)
        for threads, row in SCALING.items():
            if run.wants(row) and max(threads, 2) <= HALF:
                _measure_scaling(run, name, threads)
    # The peers' threads spin, and their makers advise against more threads than cores.
    if run.wants(IDLE):
        _measure_idle(run, run.subject)
    if run.wants(CROWDED):
        _measure_crowded(run, run.subject)


GROUP = Group("threads", "I/O threads: 200 clients, no pipeline, io-threads 2 unless stated",
              [*(row for case in CASES for row in case.rows), IDLE, CROWDED, *SCALING.values()],
              measure)
