"""SIGHUP, the configuration check, names and labels, and /scrape."""

import signal
import socket
import ssl
import subprocess
import threading
import urllib.error

import pytest

from agent_steps import await_saves, await_state, make_certificate, reload
from harness import binary, free_port, wait_until
from harness.agent import Metrics


@pytest.mark.probes
def test_a_reload_changes_targets_and_passwords_and_keeps_history(
        start_redis, start_agent, tmp_path):
    kept, dropped, added = start_redis(requirepass="old"), start_redis(), start_redis()
    password = tmp_path / "password"
    password.write_text("old")

    def config(other, labels):
        return f"""
            [[target]]
            url = "{kept.url}"
            name = "sessions"
            password-file = "{password}"
            labels = {labels}
            [[target]]
            url = "{other.url}" """

    (tmp_path / "agent.toml").write_text(config(dropped, '{ tier = "gold" }'))
    agent = start_agent(config=tmp_path / "agent.toml")
    kept("BGSAVE")
    assert await_saves(agent, 1)[0]["target"] == "sessions"
    assert agent.metrics()("redis_up", target="sessions", tier="gold") == 1
    assert "sessions" in agent.tool("top", "--count", "1", "--target", "sessions").stdout

    kept("CONFIG", "SET", "requirepass", "new")
    kept("CLIENT", "KILL", "TYPE", "normal")
    await_state(agent, "no_access", target="sessions")
    password.write_text("new")
    reload(agent, tmp_path, config(added, '{ tier = "tin", db = "mine" }'))
    await_state(agent, "up", target="sessions", tier="tin")
    metrics = agent.metrics()
    assert metrics("cowbell_fork_duration_seconds_count", target="sessions") == 1
    assert metrics("redis_db_keys", target="sessions", db="db0") == 0
    assert [target["target"] for target in agent.api("targets")] == ["sessions", added.url]
    wait_until(lambda: dropped.info()["connected_clients"] == 1)

    password.unlink()
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "stays in force" in agent.log())
    assert agent.metrics()("cowbell_config_last_reload_successful") == 0
    assert f"stays in force: cannot open {password}" in agent.log().replace("read", "open")
    kept("CLIENT", "KILL", "TYPE", "normal")
    wait_until(lambda: kept.info()["connected_clients"] == 2)
    await_state(agent, "up", target="sessions", tier="tin")
    assert len(agent.api("saves")) == 1


@pytest.mark.parametrize("text, words", [
    ("discover = true\n[[discovered]]\nunit = 'redis'\ntune = true", None),
    ("discover = 'maybe'", "true or false"),
    ("discovered = true", "discover = true turns"),
    ("[[discovered]]\nport = 6379\npassword-file = 'x'", "must name a user"),
    ("[[discovered]]\nunit = '*'\npassword-file = 'x'", "must name a user"),
    ("[[discovered]]\nnamespace = '*'\ncontainer = 'redis'\ntune = true", "must name a user"),
    ("[[discovered]]\npod = 'cache-0'", "needs its namespace"),
    ("[[discovered]]\nuser = 'no such user'", "has no user"),
    ("[[discovered]]\nusr = 'redis'", 'line 2: unknown key "usr"'),
    ("[[target]]\nurl = 'unix:///a'\nlabels = { 'a-b' = 'c' }", "no label name"),
    ("[[target]]\nurl = 'unix:///a'\nlabels = { target = 'c' }", "the agent's own"),
    ("target = [{url = 'unix:///a', name = 'x'}, {url = 'unix:///b', name = 'x'}]", "given twice"),
    ("scrape = ['unix:///run/*']", "redis:// or rediss://"),
    ("web-config-file = '/nonexistent'", "/nonexistent"),
])
def test_the_check_names_what_is_wrong_and_starts_nothing(tmp_path, text, words):
    (tmp_path / "agent.toml").write_text(text)
    run = subprocess.run([binary("cowbell-agent"), "--check-config", "--config",
                          tmp_path / "agent.toml"], capture_output=True, text=True, timeout=30)
    assert run.returncode == bool(words)
    assert (words or "is valid") in run.stdout + run.stderr


def test_scrape_serves_only_what_the_configuration_allows(start_redis, start_agent, tmp_path):
    watched, allowed = start_redis(), start_redis(requirepass="hunter2")
    (tmp_path / "password").write_text("hunter2")
    (tmp_path / "agent.toml").write_text(f"""
        target = [{{ url = "{watched.url}", name = "main", labels = {{ tier = "gold" }} }}]
        [[scrape]]
        url = "redis://127.0.0.*:{allowed.port}"
        password-file = "{tmp_path}/password" """)
    agent = start_agent(config=tmp_path / "agent.toml", forget_after_seconds=2)
    for name, server in [("main", watched), (watched.url, watched), (allowed.url, allowed),
                         (f"127.0.0.1:{allowed.port}", allowed)]:
        wait_until(lambda: Metrics(agent.get(f"/scrape?target={name}"))("redis_up"))
        text = agent.get(f"/scrape?target={name}")
        assert Metrics(text)("redis_process_id") == server.pid
        assert "target=" not in text and ('tier="gold"' in text) == (server is watched)
    assert agent.metrics().all("redis_process_id") == [watched.pid]

    other = start_redis()
    for name in (other.url, f"rediss://127.0.0.1:{allowed.port}", "unix:///nonexistent",
                 f"localhost:{allowed.port}"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            agent.get(f"/scrape?target={name}")
    assert other.info()["connected_clients"] == 1
    wait_until(lambda: allowed("INFO", "clients").count(b"connected_clients:1\r"))


def test_a_server_that_wants_a_certificate_gets_one_line_and_then_the_certificate(
        start_either, start_agent, tmp_path):
    certificate, port = make_certificate(tmp_path, "DNS:cache.example"), free_port()
    server = start_either(tls_port=port, tls_cert_file=certificate, tls_key_file=certificate,
                          tls_ca_cert_file=certificate, loglevel="verbose")
    config = f"""target = "rediss://127.0.0.1:{port}"
        tls-ca = "{certificate}"
        tls-server-name = "cache.example"\n"""
    (tmp_path / "agent.toml").write_text(config)
    agent = start_agent(config=tmp_path / "agent.toml", probes="off")
    for _ in range(5):
        reload(agent, tmp_path, config)
    wait_until(lambda: server.log().count("certificate") >= 3)
    line, = [line for line in agent.log().splitlines() if "rediss://" in line]
    assert "wants a client certificate" in line and "is down" not in line

    reload(agent, tmp_path, config + f'tls-cert = "{certificate}"')
    await_state(agent, "up")
    # The files are read at a reload, and not again.
    certificate.write_text("half written")
    server("CLIENT", "KILL", "TYPE", "normal")
    wait_until(lambda: server.info()["connected_clients"] == 2)


@pytest.mark.parametrize("host, sent", [("127.0.0.1", None), ("localhost", "localhost")])
def test_an_ip_address_is_not_sent_as_a_tls_server_name(start_agent, tmp_path, host, sent):
    names = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate := make_certificate(tmp_path))
    context.sni_callback = lambda _, name, __: names.append(name)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: context.wrap_socket(listener.accept()[0], True).close(),
                         daemon=True).start()
        start_agent(f"rediss://{host}:{listener.getsockname()[1]}", tls_ca=certificate,
                    probes="off")
        assert wait_until(lambda: names) == [sent]
