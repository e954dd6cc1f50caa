"""The server as a process: the wire, Redis's own tools, signals and its use of huge pages."""

import random
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import encode, wait_until


def kilobytes(server, field):
    rollup = Path(f"/proc/{server.pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{field}: +(\d+)", rollup, re.MULTILINE)[1])


def test_inline_commands(either):
    client = either.client()
    client.socket.sendall(b'\r\nset  "a b" \'c\\\'d\'\nGET "a\\x20b"\r\n\r\nPING\n')
    assert [client.read() for _ in range(3)] == ["OK", b"c'd", "PONG"]


def test_a_pipeline_that_arrives_in_any_pieces(cowbell):
    chance = random.Random(1)
    values = [chance.randbytes(chance.choice([0, 5, 300, 70_000])) for _ in range(60)]
    data = b"".join(encode(("SET", "key", value, "GET")) for value in values)
    client = cowbell.client()
    while data:
        size = chance.choice([1, 2, 7, 100, 30_000])
        client.socket.sendall(data[:size])
        data = data[size:]
        cowbell("PING")
    assert [client.read() for _ in values] == [None, *values[:-1]]


def test_replies_follow_a_half_close(cowbell):
    cowbell("SET", "key", "x" * 1_000_000)
    client = cowbell.client()
    client.socket.sendall(encode(("GET", "key")) * 20)
    client.socket.shutdown(socket.SHUT_WR)
    assert [len(client.read()) for _ in range(20)] == [1_000_000] * 20
    assert client.is_closed_by_server()


def test_a_web_request_runs_nothing(either):
    client = either.client()
    client.socket.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET key 1\r\n")
    assert client.is_closed_by_server()
    assert either("DBSIZE") == 0


def test_redis_benchmark_runs_its_whole_suite(cowbell):
    run = subprocess.run(["redis-benchmark", "-p", str(cowbell.port), "-n", "700", "-c", "5",
                          "-P", "7", "--csv"], capture_output=True, text=True, check=True)
    assert run.stderr == ""
    assert len(run.stdout.splitlines()) > 15
    assert cowbell("GET", "counter:__rand_int__") == b"%d" % cowbell.info("all")[
        "cmdstat_incr"]["calls"]
    assert cowbell.info()["total_error_replies"] == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops(start_cowbell, stop):
    server = start_cowbell(save=[3600, 1])
    server("SET", "key", "value")
    server.process.send_signal(stop)
    assert server.wait_for_exit() == 0
    assert server.start()("GET", "key") == b"value"


@pytest.mark.uninstrumented
def test_a_nearly_empty_server_holds_few_huge_pages(cowbell):
    for db in range(16):
        cowbell.client(db=db).pipeline(("SET", size, "x" * size) for size in (1, 100, 1000))
    assert kilobytes(cowbell, "Rss") < 20_000


def test_huge_pages_can_be_turned_off(start_cowbell):
    server = start_cowbell(huge_pages="no")
    server("DEBUG", "POPULATE", 20_000, "key", 1000)
    assert kilobytes(server, "AnonHugePages") == 0
    assert server.info()["huge_pages_reason"] == "huge-pages is no"
    assert "huge-pages is no" in server.log()


def test_the_heap_is_on_huge_pages_again_after_a_save_under_writes(start_cowbell):
    server = start_cowbell(rdb_key_save_delay=1000, disable_thp="yes")
    assert server.info()["huge_pages"] == "yes", server.info()["huge_pages_reason"]
    server("DEBUG", "POPULATE", 40_000, "key", 1000)
    server("BGSAVE")
    server.shared.pipeline(("APPEND", f"key:{n}", "x") for n in range(0, 40_000, 10))
    server("CONFIG", "SET", "rdb-key-save-delay", 0)
    server("FLUSHALL")
    server("DEBUG", "POPULATE", 40_000, "key", 1000)

    wait_until(lambda: not server.info()["rdb_bgsave_in_progress"])
    wait_until(lambda: kilobytes(server, "AnonHugePages") > 36_000)
