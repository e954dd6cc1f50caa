"""Past a stated limit, one client is refused and the others go on."""

import contextlib
import re
from pathlib import Path

import pytest

from harness import encode, wait_until

MB = 1 << 20


def send_until_closed(client, data):
    with contextlib.suppress(ConnectionError):
        client.socket.sendall(data)
        while client.stream.read(MB):
            pass


@pytest.mark.parametrize("signed_in, data, error", [
    (True, b"*1\r\n$%d\r\n" % (MB + 1), "invalid bulk length"),
    (True, b"*1\r\n$-1\r\n", "invalid bulk length"),
    (True, b"*2147483648\r\n", "invalid multibulk length"),
    (True, b"*1\r\n+a\r\n", "expected '$', got '+'"),
    (True, b'GET "a\r\n', "unbalanced quotes in request"),
    (True, b"x" * 65537, "too big inline request"),
    (True, b"*" + b"1" * 65536, "too big mbulk count string"),
    (True, b"*1\r\n$" + b"1" * 65536, "too big bulk count string"),
    (False, b"*11\r\n", "unauthenticated multibulk length"),
    (False, b"*1\r\n$16385\r\n", "unauthenticated bulk length"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_request_past_a_limit(start_either, signed_in, data, error):
    server = start_either(requirepass="secret", proto_max_bulk_len="1mb")
    client = server.client(auth=signed_in)
    client.socket.sendall(data)
    assert client.read() == "ERR Protocol error: " + error
    assert client.is_closed_by_server()
    assert server("PING") == "PONG"


def test_requests_at_the_limits_are_served(start_either):
    server = start_either(requirepass="secret", proto_max_bulk_len="1mb")
    client = server.client(auth=False)
    assert client.reply("DEL", *["x" * 16384] * 9).startswith("NOAUTH")
    assert client.pipeline([["AUTH", "secret"], ["SET", "a", "x" * MB]]) == ["OK", "OK"]
    assert client("DEL", *range(100_000)) == 0


def test_claimed_lengths_reserve_no_memory(cowbell):
    def address_space():
        return int(Path(f"/proc/{cowbell.pid}/statm").read_text().split()[0]) * 4096

    clients = [cowbell.client() for _ in range(20)]
    for client in clients:  # An I/O thread reserves its own memory when it first runs.
        client("PING")
    before = address_space()
    claim = b"*2000000000\r\n$500000000\r\n" + b"x" * 1000
    for client in clients:
        client.socket.sendall(claim)
    wait_until(lambda: cowbell("CLIENT", "LIST").count(b"qbuf=%d " % len(claim)) == len(clients))
    assert address_space() - before < 64 * MB


@pytest.mark.parametrize("data", [
    b"*2\r\n$4\r\nECHO\r\n$9000000\r\n" + b"x" * (3 * MB),
    encode(["MULTI"]) + encode(["SET", "a", "x" * 1000]) * 3000,
    encode(["BLPOP", "list", 0]) + encode(["PING"]) * 200_000,
], ids=["one request", "transaction", "behind a blocked command"])
def test_query_buffer_limit(start_cowbell, data):
    server = start_cowbell(client_query_buffer_limit="1mb")
    send_until_closed(server.client(), data)
    assert server.info()["client_query_buffer_limit_disconnections"] == 1


def test_one_reply_past_the_output_limit(start_cowbell):
    server = start_cowbell(client_output_buffer_limit=["normal", "1mb", 0, 0])
    server("SET", "a", "x" * 100_000)
    send_until_closed(server.client(), encode(["MGET", *["a"] * 10_000]))
    assert server.info()["client_output_buffer_limit_disconnections"] == 1


@pytest.mark.parametrize("limit", [["1mb", 0, 0], [0, "1mb", 0]], ids=["hard", "soft"])
def test_a_subscriber_that_does_not_read(start_cowbell, limit):
    server = start_cowbell(client_output_buffer_limit=["pubsub", *limit])
    server.client()("SUBSCRIBE", "a")
    wait_until(lambda: server("PUBLISH", "a", "x" * 900_000) == 0)
    assert server.info()["client_output_buffer_limit_disconnections"] == 1


def test_a_client_that_neither_signs_in_nor_reads(start_cowbell):
    server = start_cowbell(requirepass="secret")
    client = server.client(auth=False)
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.socket.sendall((b"x" * 128 + b" " + b"y" * 128 + b"\r\n") * 1000)
    assert server.info()["client_output_buffer_limit_disconnections"] == 1


def test_maxmemory_clients_spares_those_that_ask(start_cowbell):
    server = start_cowbell(maxmemory_clients="4mb")
    spared = server.client()
    spared("CLIENT", "NO-EVICT", "on")
    unfinished = b"*2\r\n$6\r\nEXISTS\r\n$%d\r\n" % (8 * MB) + b"x" * (8 * MB)
    send_until_closed(server.client(), unfinished)
    assert spared.info()["evicted_clients"] == 1
    spared.socket.sendall(unfinished + b"\r\n")
    assert spared.read() == 0


def test_maxclients(either):
    wait_until(lambda: either.info()["connected_clients"] == 1)
    either("CONFIG", "SET", "maxclients", 2)
    admitted, refused = either.client(), either.client()
    assert refused.read() == "ERR max number of clients reached"
    assert admitted("PING") == "PONG" and either.info()["rejected_connections"] == 1


def test_idle_clients_are_closed_unless_they_listen(start_cowbell):
    server = start_cowbell()
    subscriber, idle = server.client(), server.client()
    subscriber("SUBSCRIBE", "a")
    idle("CONFIG", "SET", "timeout", 1)
    assert idle.is_closed_by_server()
    assert server("PUBLISH", "a", 1) == 1


def test_time_spent_blocked_is_not_idle_time(start_cowbell):
    server = start_cowbell(timeout=1)
    waiter = server.client()
    waiter("CLIENT", "SETNAME", "waiter")
    waiter.send("BLPOP", "queue", 0)

    def idle_seconds():
        return int(re.search(r"name=waiter .*?idle=(\d+)", server("CLIENT", "LIST").decode())[1])

    wait_until(lambda: idle_seconds() >= 2)
    server("RPUSH", "queue", "job")
    assert idle_seconds() == 0
    assert waiter.read() == [b"queue", b"job"]


def test_a_message_over_the_limit_is_not_sent_in_part(start_cowbell):
    server = start_cowbell(client_output_buffer_limit=["pubsub", "1mb", 0, 0])
    subscriber = server.client()
    subscriber("SUBSCRIBE", "news")
    server("PUBLISH", "news", b"x" * 2_000_000)
    assert subscriber.stream.read() == b""
