"""What the server tells systemd, above all when it cannot stop without losing data."""

import socket
from pathlib import Path

import pytest

from harness import wait_until


class ServiceManager:
    """Listens as systemd does."""

    def __init__(self, folder):
        self.env = {"NOTIFY_SOCKET": str(folder / "notify")}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self.env["NOTIFY_SOCKET"])
        self._socket.settimeout(60)

    def heard_until(self, wanted):
        heard = ""
        while wanted not in heard:
            heard += self._socket.recv(4096).decode() + "\n"
            assert heard.count("\n") < 200, f"never heard {wanted}"
        return heard

    def fall_behind(self):
        """Fills its queue, so that the next sender has to wait."""
        for _ in range(int(Path("/proc/sys/net/unix/max_dgram_qlen").read_text()) + 1):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                try:
                    sender.sendto(b"", socket.MSG_DONTWAIT, self.env["NOTIFY_SOCKET"])
                except BlockingIOError:
                    return


@pytest.fixture
def manager(tmp_path):
    return ServiceManager(tmp_path)


def start_unable_to_save(start_cowbell, **options):
    server = start_cowbell(save="3600 1", **options)
    server("SET", "key", 1)
    (server.dir / "dump.rdb").mkdir()
    return server


@pytest.mark.parametrize("by_signal", [False, True])
def test_a_server_that_cannot_save_is_not_left_for_systemd_to_kill(start_cowbell, manager,
                                                                   by_signal):
    server = start_unable_to_save(start_cowbell, env={**manager.env, "WATCHDOG_USEC": "400000"})
    manager.heard_until("READY=1")
    if by_signal:
        server.process.terminate()
    else:
        assert "Errors trying to SHUTDOWN" in server.shared.reply("SHUTDOWN")
    heard = manager.heard_until("STATUS=Not stopping")
    assert "STOPPING=1" not in heard and "dump.rdb" in heard
    # systemd's clock runs from its signal, and only this keeps it from running out.
    assert ("EXTEND_TIMEOUT_USEC" in manager.heard_until("WATCHDOG=1")) == by_signal
    assert server("GET", "key") == b"1"

    (server.dir / "dump.rdb").rmdir()
    if not by_signal:
        server.shared.send("SHUTDOWN")
    manager.heard_until("STOPPING=1")
    assert (server.dir / "dump.rdb").is_file()
    assert server.wait_for_exit() == 0
    assert start_cowbell(dir=server.dir)("GET", "key") == b"1"


def test_the_stop_is_retried_at_growing_intervals(start_cowbell, manager):
    server = start_unable_to_save(start_cowbell, env=manager.env)
    server.process.terminate()
    for _ in range(2):
        manager.heard_until("STATUS=Not stopping")
    wait_until(lambda: server.log().count("Will try to stop again") >= 2)
    pauses = [int(line.split()[-2]) for line in server.log().splitlines() if "stop again" in line]
    assert pauses[0] >= 1 and pauses[1] >= 2


def test_without_systemd_a_failed_stop_is_not_retried(start_cowbell):
    server = start_unable_to_save(start_cowbell)
    server.process.terminate()
    wait_until(lambda: "Not stopping" in server.log())
    assert server("PING") == "PONG" and "stop again" not in server.log()


def test_the_time_allowed_is_extended_during_the_final_save(start_cowbell, manager):
    server = start_cowbell(save="3600 1", env=manager.env)
    manager.heard_until("READY=1")
    server.shared.send("SHUTDOWN")
    assert "EXTEND_TIMEOUT_USEC" in manager.heard_until("STOPPING=1")


def test_clients_are_served_while_systemd_does_not_read(start_cowbell, manager):
    manager.fall_behind()
    server = start_cowbell(env=manager.env)
    assert server("PING") == "PONG"
