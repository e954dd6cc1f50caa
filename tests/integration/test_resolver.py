"""Host names and bind-source-addr. No test here reaches a real name server."""

import socket
import subprocess
from pathlib import Path

import pytest

from harness import free_port, wait_until
from harness.replication import PROMPT


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("resolver") / "held_resolver.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path,
                    Path(__file__).with_name("held_resolver.c")], check=True)
    return path


class HeldResolver:
    def __init__(self, library, folder):
        self.asked = folder / "asked"
        self._answer = folder / "answer"
        self.env = {"LD_PRELOAD": str(library), "RESOLVER_ASKED": str(self.asked),
                    "RESOLVER_ANSWER": str(self._answer)}

    def answer(self, address):
        draft = self._answer.with_suffix(".draft")
        draft.write_text(address)
        draft.rename(self._answer)


@pytest.fixture
def resolver(library, tmp_path):
    return HeldResolver(library, tmp_path)


def link_is_up(replica):
    return replica.info("replication")["master_link_status"] == "up"


def test_clients_are_served_while_the_primary_is_looked_up(start_cowbell, resolver):
    primary, replica = start_cowbell(**PROMPT), start_cowbell(env=resolver.env)
    client = replica.client(timeout=20)
    client("REPLICAOF", "primary.invalid", primary.port)
    wait_until(resolver.asked.exists, "the look-up")
    assert client("PING") == "PONG" and not link_is_up(replica)
    resolver.answer("127.0.0.1")
    wait_until(lambda: link_is_up(replica), "the link")


def test_an_unanswered_name_holds_up_neither_an_address_nor_a_stop(start_cowbell, resolver):
    primary, replica = start_cowbell(**PROMPT), start_cowbell(env=resolver.env)
    client = replica.client(timeout=20)
    client("REPLICAOF", "primary.invalid", primary.port)
    wait_until(resolver.asked.exists, "the look-up")
    client("REPLICAOF", "127.0.0.1", primary.port)
    wait_until(lambda: link_is_up(replica), "the link")
    assert replica.stop() == 0


def test_a_name_that_failed_is_looked_up_again(start_cowbell, resolver):
    primary, replica = start_cowbell(**PROMPT), start_cowbell(env=resolver.env)
    resolver.answer("")
    replica("REPLICAOF", "primary.invalid", primary.port)
    wait_until(lambda: "cannot resolve primary.invalid" in replica.log(), "the failure")
    resolver.answer("127.0.0.1")
    wait_until(lambda: link_is_up(replica), "the link")


def test_the_timeout_of_migrate_covers_the_look_up(start_cowbell, resolver):
    source, target = start_cowbell(env=resolver.env), start_cowbell()
    client = source.client(timeout=20)
    client("SET", "key", 1)
    migrate = ["MIGRATE", "target.invalid", target.port, "key", 0]
    assert client.reply(*migrate, 50).startswith("IOERR")
    resolver.answer("127.0.0.1")
    assert client(*migrate, 15_000) == "OK" and target("GET", "key") == b"1"


def test_bind_to_a_slow_name_is_refused_until_the_answer_has_come(start_cowbell, resolver):
    server = start_cowbell(env=resolver.env)
    client = server.client(timeout=20)
    assert "still being looked up" in client.reply("CONFIG", "SET", "bind", "here.invalid")
    assert server.client()("PING") == "PONG"
    resolver.answer("127.0.0.2")
    wait_until(lambda: client.reply("CONFIG", "SET", "bind", "here.invalid") == "OK")
    socket.create_connection(("127.0.0.2", server.port)).close()


def first_caller(call):
    """The address from which the port that `call` is given is then reached."""
    with socket.create_server(("127.0.0.1", free_port())) as listener:
        listener.settimeout(60)
        call(listener.getsockname()[1])
        connection, (address, _) = listener.accept()
        connection.close()
        return address


@pytest.mark.parametrize("source, seen", [("127.0.0.7", "127.0.0.7"), ("::1", "127.0.0.1")])
def test_the_link_to_a_primary_comes_from_bind_source_addr(start_either, source, seen):
    replica = start_either(bind_source_addr=source)
    assert first_caller(lambda port: replica("REPLICAOF", "127.0.0.1", port)) == seen


@pytest.mark.parametrize("source", ["127.0.0.7", "source.invalid"])
def test_migrate_comes_from_bind_source_addr(start_cowbell, resolver, source):
    server = start_cowbell(env=resolver.env)
    resolver.answer("127.0.0.7")
    server("CONFIG", "SET", "bind-source-addr", source)
    server("SET", "key", 1)
    assert first_caller(lambda port: server.shared.send(
        "MIGRATE", "127.0.0.1", port, "key", 0, 60_000)) == "127.0.0.7"
