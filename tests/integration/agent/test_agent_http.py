"""The agent's own port: who is answered, and what a client or a server cannot do to it."""

import base64
import contextlib
import fcntl
import http.client
import os
import re
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from agent_steps import answering_info, await_state, fake_server, make_certificate, reload
from harness import binary, free_port, wait_until
from harness.agent import Metrics, fetch

NOWHERE = "unix:///nonexistent/cowbell.sock"


def status_of(address, path="/metrics", context=None, **headers):
    connection = (http.client.HTTPSConnection(address, context=context, timeout=20) if context
                  else http.client.HTTPConnection(address, timeout=20))
    with contextlib.closing(connection):
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def http_process(agent):
    return int(subprocess.check_output(["pgrep", "-P", str(agent.process.pid), "cowbell-http"]))


def test_idle_and_half_sent_requests_do_not_keep_a_scrape_waiting(start_agent):
    agent = start_agent(NOWHERE, probes="off")
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(agent.address.split(":")))
                for _ in range(300)]
        for connection in idle[::2]:
            connection.sendall(b"GET /metrics HT")
        assert status_of(agent.address) == 200
        # It was answered beside them, not after they had timed out.
        for connection in idle:
            with pytest.raises(BlockingIOError):
                connection.recv(1, socket.MSG_DONTWAIT)


def test_clients_that_leave_early_or_send_too_much_do_no_harm(start_agent):
    agent = start_agent(NOWHERE, probes="off")
    process = http_process(agent)
    descriptors = len(os.listdir(f"/proc/{process}/fd"))
    for request in [b"GET /metrics HTTP/1.1\r\n\r\n"] * 50 + [
            b"GET /" + b"a" * 50_000, b"\x16\x03\x01", b"GET /?%00&=&a HTTP/1.1\r\n\r\n",
            b"CONNECT a:1 HTTP/1.1\r\n\r\n", b"GET /?target=%00a&limit= HTTP/1.0\r\n\r\n"]:
        with socket.create_connection(agent.address.split(":")) as connection:
            connection.sendall(request)
    assert status_of(agent.address) == 200 and http_process(agent) == process
    wait_until(lambda: len(os.listdir(f"/proc/{process}/fd")) <= descriptors)


@pytest.mark.probes
def test_the_process_that_parses_http_has_no_privilege_and_is_replaced(reference, start_agent):
    agent = start_agent(reference, env={"COWBELL_PASSWORD": "hunter2"})
    process = Path(f"/proc/{http_process(agent)}")
    status = dict(re.findall(r"(\w+):\s+(\w+)", (process / "status").read_text()))
    assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapInh", "CapAmb")} == {0}
    assert (status["Uid"], status["NoNewPrivs"]) == ("65534", "1")
    assert b"hunter2" not in (process / "environ").read_bytes()
    for link in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # A connection that it has since closed.
            assert "bpf" not in os.readlink(link)
    os.kill(int(process.name), signal.SIGKILL)
    assert agent.metrics()("redis_up") == 1


@pytest.mark.parametrize("host, status", [
    ("localhost:8080", 200), ("LOCALHOST", 200), ("[::1]:1", 200), ("proxy.example", 200),
    ("rebound.example:19121", 421), ("127.0.0.1.rebound.example", 421)])
def test_on_loopback_a_foreign_host_header_is_refused(start_agent, host, status):
    agent = start_agent(NOWHERE, probes="off", allow_host="Proxy.example")
    assert status_of(agent.address, Host=host) == status


def test_tls_and_passwords_follow_the_web_config_and_its_reload(start_agent, tmp_path):
    web = tmp_path / "web.yml"
    web.write_text("")
    config = f'target = "{NOWHERE}"\nweb-config-file = "{web}"'
    (tmp_path / "agent.toml").write_text(config)
    agent = start_agent(config=tmp_path / "agent.toml", probes="off")
    certificate = make_certificate(tmp_path)
    tls = f"tls_server_config:\r\n  cert_file: {certificate.name}\r\n  key_file: {certificate}\r\n"
    hashed = "$2b$04$HlaHy2VUfZvb8mzZA/oGneSvrqLqAskkXnR7Tx7wkRps12ZaJlYRm"  # Of hunter:2.
    web.write_text(f"{tls}basic_auth_users:\r\n  prometheus: {hashed}\r\n")
    reload(agent, tmp_path, config)

    trusting = ssl.create_default_context(cafile=certificate)
    for login, status in [("prometheus:hunter:2", 200), ("prometheus:hunter:2", 200),
                          ("prometheus:hunter", 401), ("other:hunter:2", 401), ("", 401)]:
        assert status_of(agent.address, context=trusting, Authorization=basic(login)) == status
    assert status_of(agent.address, "/healthz", trusting) == 200
    with pytest.raises((OSError, http.client.HTTPException)):
        status_of(agent.address)
    top = [binary("cowbell"), "top", "--count", "1", "--agent", f"https://{agent.address}",
           "--agent-ca", certificate, "--agent-user", "prometheus"]
    assert "COWBELL_AGENT_PASSWORD" in subprocess.run(top, capture_output=True, text=True).stderr
    subprocess.run(top, env={"COWBELL_AGENT_PASSWORD": "hunter:2"}, check=True)

    certificate.write_text("half written")
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "stays in force" in agent.log())
    assert status_of(agent.address, "/healthz", trusting) == 200

    renewed = ssl.create_default_context(cafile=make_certificate(tmp_path))
    web.write_text(f"{tls}  client_auth_type: RequireAndVerifyClientCert\n"
                   f"  client_ca_file: {certificate}\n")
    reload(agent, tmp_path, config)
    with pytest.raises(OSError):
        status_of(agent.address, context=renewed)
    renewed.load_cert_chain(certificate)
    assert status_of(agent.address, context=renewed) == 200


@pytest.mark.parametrize("text, words", [
    ("basic_auth_users:\n  me: hunter2", "not a bcrypt hash"),
    ("basic_auth_users:", "NAME: HASH"),
    ("tls_server_config:", "needs a cert_file"),
    ("tls_server_config:\n  client_allowed_sans: [a]", "does not support"),
    ("basic_auth_user:\n  me: x", "does not support"),
    ("a: [", "line 1"),
])
def test_a_web_config_that_would_not_protect_is_refused(tmp_path, text, words):
    (tmp_path / "web.yml").write_text(text)
    run = subprocess.run([binary("cowbell-agent"), "--check-config", "--web-config-file",
                          tmp_path / "web.yml"], capture_output=True, text=True)
    assert run.returncode == 1 and words in run.stderr and "hunter2" not in run.stderr


def scrape_of(start_agent, lines):
    with fake_server(answering_info(b"redis_version:7.0.0\r\n" + b"\r\n".join(lines))) as url:
        agent = start_agent(url, probes="off")
        await_state(agent, "up")
        return agent.metrics()


def test_a_server_cannot_make_a_scrape_large(start_agent):
    metrics = scrape_of(start_agent, [b"cmdstat_%d:calls=%d" % (n, n) for n in range(20_000)]
                        + [b"errorstat_" + b"E" * 100_000 + b":count=1"])
    assert sorted(metrics.all("redis_commands_total")) == list(range(20_000 - 512, 20_000))
    assert metrics("cowbell_series_left_out") == 20_000 - 512
    assert len(metrics.text) < 200_000


def test_names_that_are_not_utf8_make_no_two_series_alike(start_agent):
    metrics = scrape_of(start_agent, [
        b"errorstat_\xff:count=1", b"errorstat_\xfe:count=2", b"errorstat_\xc3\xa9:count=3",
        b"errorstat_\\xff:count=4", b"cmdstat_a:calls=1",
        b"latency_percentiles_usec_a:p50=1,p50.0=2"])
    series = [line.rpartition(" ")[0] for line in metrics.text.splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))
    assert metrics("redis_errors_total", err="é") == 3
    assert len(metrics.all("redis_errors_total")) == 3 and metrics("cowbell_series_left_out") == 2


def test_work_goes_on_when_nobody_reads_the_log(start_redis):
    server, address = start_redis(), f"127.0.0.1:{free_port()}"
    unread, log = os.pipe()
    os.write(log, b"x" * fcntl.fcntl(log, fcntl.F_GETPIPE_SZ))

    def up():
        with contextlib.suppress(OSError):
            return Metrics(fetch(f"http://{address}/metrics"))("redis_up")

    with subprocess.Popen([binary("cowbell-agent"), "--target", server.url, "--listen", address,
                           "--probes", "off"], stdout=log, stderr=log) as agent:
        try:
            wait_until(up)
            server.kill()
            wait_until(lambda: up() == 0)
            agent.terminate()
            assert agent.wait(60) == 0
        finally:
            agent.kill()
            os.close(unread)
            os.close(log)
