"""What is particular to I/O threads. COWBELL_IO_THREADS runs every other test with them too."""

import os
import random
import re
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import ServerExited, encode, wait_until
from harness.replication import PROMPT, assert_in_step, follow

MB = 1 << 20


@pytest.fixture
def server(start_cowbell):
    return start_cowbell(io_threads=3, busy_reply_threshold=1, **PROMPT)


def tasks(server):
    return {(task / "comm").read_text().strip(): task
            for task in Path(f"/proc/{server.pid}/task").iterdir()}


def counter(task, file, name):
    return int(re.search(rf"^{name}:\s*(\d+)", (task / file).read_text(), re.MULTILINE)[1])


def listed(server, client_id):
    return dict(re.findall(r"(\S+)=(\S*)", server("CLIENT", "LIST", "ID", client_id).decode()))


def wait_until_busy(client):
    wait_until(lambda: str(client.reply("PING")).startswith("BUSY"), "the script")


def test_the_threads_share_the_reading(server):
    clients = [server.client() for _ in range(4)]
    threads = tasks(server)
    before = {name: counter(task, "io", "rchar") for name, task in threads.items()}
    for client in clients:
        client("SET", "key", "x" * MB)
    read = {name: counter(task, "io", "rchar") - before[name] for name, task in threads.items()}
    assert read["io_thd_1"] > MB and read["io_thd_2"] > MB and "io_thd_3" not in read
    assert read["cowbell-server"] < MB / 10
    info = server.info("all")
    assert info["io_threads_active"] == 1
    assert info["io_threaded_reads_processed"] == info["total_reads_processed"] > 0
    assert info["io_threaded_writes_processed"] == info["total_writes_processed"] > 0


def test_one_thread_means_no_others(start_cowbell):
    server = start_cowbell(io_threads=1)
    assert not [name for name in tasks(server) if name.startswith("io_thd")]
    assert server.info("all")["io_threads_active"] == 0


def test_idle_threads_sleep(server):
    other = server.client()
    other("PING")
    server("PING")
    threads = [tasks(server)[f"io_thd_{number}"] for number in (1, 2)]

    def wakes():
        return sum(counter(task, "status", "voluntary_ctxt_switches") for task in threads)

    before = wakes()
    assert other("BLPOP", "nothing", 0.5) is None
    assert wakes() - before < 10
    wait_until(lambda: all("State:\tS" in (task / "status").read_text() for task in threads))


def test_they_run_on_the_servers_cpus(start_cowbell):
    cpus = sorted(os.sched_getaffinity(0))
    server = start_cowbell(io_threads=2, server_cpulist=cpus[-1], bio_cpulist=cpus[0])
    assert os.sched_getaffinity(int(tasks(server)["io_thd_1"].name)) == {cpus[-1]}


@pytest.mark.uninstrumented
def test_too_many_for_the_descriptors_is_an_error(start_cowbell):
    with pytest.raises(ServerExited, match="io-threads"):
        start_cowbell(io_threads=64, prefix=["prlimit", "--nofile=100"])


@pytest.mark.uninstrumented
def test_the_limit_on_addresses_that_it_asks_for_is_enough_for_its_threads(start_cowbell):
    def start(limit_kb):
        return start_cowbell(io_threads=32, prefix=["prlimit", f"--as={limit_kb * 1024}"])

    with pytest.raises(ServerExited, match=r"needs \d+ kB") as refusal:
        start(64 * 1024)
    server = start(int(re.search(r"needs (\d+) kB", str(refusal.value))[1]) + 1024)
    clients = [server.client() for _ in range(31)]
    # Each thread has to use all of its batches while the command thread sleeps.
    server.shared.send("DEBUG", "SLEEP", 0.3)
    for _ in range(4):
        for client in clients:
            client.send("PING")
        time.sleep(0.02)
    assert all(client.read() == "PONG" for client in clients for _ in range(4))


@pytest.mark.parametrize("fsync", [None, "always"])
def test_each_client_is_served_in_order_however_its_bytes_are_cut(start_cowbell, fsync):
    server = start_cowbell(io_threads=3, appendonly="yes" if fsync else "no", appendfsync=fsync)
    # A read that begins inside such a value looks like a request to the I/O thread.
    decoy = encode(["SET", "decoy", "ran"])

    def converse(seed):
        choose, client = random.Random(seed), server.client(db=seed % 3)
        for first in range(0, 200, 20):
            pieces, expected = [], []
            for number in range(first + 1, first + 21):
                value = decoy * choose.choice([0, 1, 3, 3000, 12_000 if number % 7 == 0 else 2])
                request = encode(["ECHO", value]) + choose.choice(
                    [b"", b"*0\r\n", b"\r\n"]) + choose.choice(
                    [encode(["INCR", seed]), b"INCR %d\r\n" % seed])
                cut = request.find(decoy) if value else choose.randrange(len(request))
                pieces += [request[:cut], request[cut:]]
                expected += [value, number]
            for piece in pieces:
                client.socket.sendall(piece)
            assert [client.read() for _ in expected] == expected
        assert not client("EXISTS", "decoy")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(converse, range(6)))


def test_a_read_that_begins_inside_a_value_runs_nothing(server):
    client, decoy = server.client(), encode(["SET", "decoy", "ran"])
    client_id, request = client("CLIENT", "ID"), encode(["ECHO", decoy])
    client.socket.sendall(request[:request.index(decoy)])
    wait_until(lambda: listed(server, client_id)["qbuf"] != "0")
    client.socket.sendall(request[request.index(decoy):])
    assert client.read() == decoy and not client("EXISTS", "decoy")


def test_what_a_client_sends_during_its_own_script_waits_its_turn(server):
    client = server.client()
    client.socket.sendall(b'EVAL "while true do end" 0\r\n' + encode(["ECHO", "first"]))
    wait_until_busy(server.shared)
    client.send("ECHO", "x" * MB)
    client.send("ECHO", "last")
    server("SCRIPT", "KILL")
    assert "killed" in client.read()
    assert [client.read() for _ in range(3)] == [b"first", b"x" * MB, b"last"]


def test_requests_that_came_in_one_batch_with_a_long_script_are_answered(start_cowbell):
    server = start_cowbell(io_threads=2, busy_reply_threshold=1)
    runner, *others = clients = [server.client() for _ in range(20)]
    for client in clients:
        client("PING")
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.pid, os.WUNTRACED)
    runner.send("EVAL", "while true do end", 0)
    for client in others:
        client.send("PING")
    server.process.send_signal(signal.SIGCONT)
    assert all(client.read().startswith(("BUSY", "PONG")) for client in others)
    wait_until_busy(server.shared)
    server("SCRIPT", "KILL")
    assert "killed" in runner.read() and all(client("PING") == "PONG" for client in clients)


def test_little_is_read_while_the_command_thread_is_busy(start_cowbell):
    server = start_cowbell(io_threads=2)
    sleeper, sender = server.client(), server.client(timeout=0.5)
    thread = tasks(server)["io_thd_1"]
    sleeper.send("DEBUG", "SLEEP", 600)
    wait_until(lambda: "nanosleep" in (tasks(server)["cowbell-server"] / "wchan").read_text())
    before = counter(thread, "io", "rchar")
    with pytest.raises(TimeoutError):
        sender.send("SET", "key", "x" * (64 * MB))
    assert counter(thread, "io", "rchar") - before <= MB


def test_replies_that_wait_on_a_thread_are_counted_and_limited(server):
    server("SET", "large", "x" * (40 * MB))
    client = server.client()
    client_id = client("CLIENT", "ID")
    client.send("GET", "large")
    wait_until(lambda: listed(server, client_id)["cmd"] == "get")
    assert int(listed(server, client_id)["omem"]) > 20 * MB
    assert server.info("memory")["mem_clients_normal"] > 20 * MB
    assert len(client.read()) == 40 * MB
    wait_until(lambda: listed(server, client_id)["omem"] == "0", "the count to fall")

    client.send("GET", "large")
    server("CONFIG", "SET", "client-output-buffer-limit", "normal 0 10mb 0")
    wait_until(lambda: not listed(server, client_id), "the soft limit")


def test_the_bytes_sent_are_counted_once(server):
    sizes = [10, 70_000, 300_000, 8 * MB, 10]
    server("CONFIG", "RESETSTAT")
    for size in sizes:
        server("ECHO", "x" * size)
    assert server.info("stats")["total_net_output_bytes"] == len(b"+OK\r\n") + sum(
        len(b"$%d\r\n\r\n" % size) + size for size in sizes)


@pytest.mark.parametrize("ending", ["QUIT", "half-close"])
def test_a_connection_ends_only_after_its_replies(server, ending):
    server("SET", "large", "x" * (20 * MB))
    client = server.client()
    client.send("GET", "large")
    if ending == "QUIT":
        client.send("QUIT")
    else:
        client.socket.shutdown(socket.SHUT_WR)
    assert len(client.read()) == 20 * MB
    assert ending != "QUIT" or client.read() == "OK"
    assert client.is_closed_by_server()


def test_churn_leaves_no_client_or_descriptor_behind(server):
    server("SET", "large", "x" * MB)
    descriptors = Path(f"/proc/{server.pid}/fd")

    def churn(seed):
        choose = random.Random(seed)
        for number in range(150):
            with server.client() as client:
                # A reply meant for an earlier holder of the descriptor would show here.
                assert client("ECHO", f"{seed}:{number}") == b"%d:%d" % (seed, number)
                client.send(*choose.choice([["GET", "large"], ["BLPOP", "none", 0], ["QUIT"],
                                            ["SUBSCRIBE", "news"], ["PING"]]))
                if choose.random() < 0.5:
                    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                             struct.pack("ii", 1, 0))

    wait_until(lambda: server.info("clients")["connected_clients"] == 1)
    before = len(os.listdir(descriptors))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    wait_until(lambda: server.info("clients")["connected_clients"] == 1, "the clients to go")
    wait_until(lambda: len(os.listdir(descriptors)) <= before, "their descriptors to close")


def test_a_replica_moves_to_the_command_thread(server, start_cowbell):
    replica = start_cowbell(io_threads=2)
    server("DEBUG", "POPULATE", 1000)
    follow(replica, server)
    before = server.info("stats")
    server("SET", "key", 1)
    assert server("WAIT", 1, 60_000) == 1
    after = server.info("stats")
    assert (after["total_writes_processed"] - before["total_writes_processed"]
            > after["io_threaded_writes_processed"] - before["io_threaded_writes_processed"])
    assert_in_step(replica, server)


def test_the_last_replies_go_out_before_the_exit(server):
    client = server.client()
    client.socket.sendall(encode(["ECHO", "last"]) + encode(["SHUTDOWN"]) + encode(["PING"]))
    assert client.read() == b"last" and client.is_closed_by_server()
    assert server.wait_for_exit() == 0
