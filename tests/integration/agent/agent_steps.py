"""Steps that the agent's tests share."""

import contextlib
import os
import re
import signal
import socketserver
import subprocess
import threading
import time
from pathlib import Path

from harness import Client, wait_until

MB = 1 << 20


def fill(server, megabytes):
    server("DEBUG", "POPULATE", megabytes * 16, "filler", 65000)


def start_held_save(server):
    """Starts a save and returns its child, stopped. The server must hold a few keys."""
    server("CONFIG", "SET", "rdb-key-save-delay", 500_000 // min(server("DBSIZE"), 1000) * 4)
    server("BGSAVE")
    child = server.child()
    os.kill(child, signal.SIGSTOP)
    server("CONFIG", "SET", "rdb-key-save-delay", 0)
    return child


def await_running_save(agent):
    """By the time that the agent shows a save, it has attached the probes for it."""
    return wait_until(lambda: agent.api("targets")[0].get("running_save"), "the save to show")


def await_no_child(server):
    def idle():
        info = server.info("persistence")
        return not info["rdb_bgsave_in_progress"] and not info["aof_rewrite_in_progress"]

    wait_until(idle, "the child to end")


def await_saves(agent, count):
    wait_until(lambda: len(agent.api("saves")) >= count, f"{count} save records")
    return agent.api("saves")


def await_state(agent, state, **labels):
    wait_until(lambda: agent.metrics()("cowbell_target_state", state=state, **labels), state)


def await_fresh_poll(agent):
    """Returns once the agent has asked its only target again."""
    now = time.time() * 1000
    wait_until(lambda: any(second["unix_ms"] > now + 20 for second in agent.api("history")))


def await_rest(server):
    """The probes time a loop's turns only once they have seen it sleep in epoll_wait."""
    def sleeps():
        status = Path(f"/proc/{server.pid}/status").read_text()
        return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.M)[1])

    before = sleeps()
    wait_until(lambda: server("PING") and sleeps() > before, "the server to sleep")


@contextlib.contextmanager
def fake_server(answer):
    """Serves on loopback. `answer` turns a command into the bytes of its reply."""
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, EOFError), Client(self.request) as peer:
                while True:
                    self.request.sendall(answer(peer.read()))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"redis://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def answering_info(text):
    return lambda command: b"$%d\r\n%s\r\n" % (len(text), text) if command[0] == b"INFO" \
        else b"-ERR unknown command\r\n"


def reload(agent, folder, text):
    """Replaces `folder`/agent.toml, and returns once the agent has taken it up."""
    earlier = agent.log().count("was reloaded")
    (folder / "agent.toml").write_text(text)
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: agent.log().count("was reloaded") > earlier, "the reload")


def make_certificate(folder, names="IP:127.0.0.1,DNS:localhost", key="ed25519"):
    """A file that holds a new self-signed certificate and its key."""
    path = folder / "certificate.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", key, "-nodes", "-subj", "/CN=test",
                    "-addext", f"subjectAltName={names}", "-keyout", path, "-out", path],
                   check=True, capture_output=True)
    return path
