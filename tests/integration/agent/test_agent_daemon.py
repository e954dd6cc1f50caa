"""Starting the agent, reaching servers, and what it does with bad input."""

import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

from agent_steps import (answering_info, await_rest, await_saves, await_state, fake_server,
                         make_certificate)
from harness import binary, free_port, wait_until

# Nothing listens here, so a run that should have been refused reaches no server.
NOWHERE = "unix:///nonexistent/cowbell.sock"


def refusal(*arguments):
    run = subprocess.run([binary("cowbell-agent"), "--probes", "off", *map(str, arguments)],
                         capture_output=True, text=True, timeout=30)
    assert run.returncode == 1
    assert run.stderr.count("\n") == 1
    assert "hunter2" not in run.stdout + run.stderr
    return run.stderr


@pytest.mark.parametrize("arguments, words", [
    (["--password", "hunter2"], "unknown option --password"),
    (["--password=hunter2"], "unknown option --password"),
    (["--target", "redis://user:hunter2@127.0.0.1:1"], "--password-file"),
    (["--target", "127.0.0.1:1"], "redis://"),
    (["--target", NOWHERE], "given twice"),
    (["--tune", "sometimes"], "off, advise or apply"),
    (["--listen", "19121"], "HOST:PORT"),
    (["--heartbeat-ms", "soon"], "heartbeat-ms is a number"),
    (["--password-file", "/nonexistent"], "/nonexistent"),
    (["--config", "/nonexistent"], "/nonexistent"),
    (["--state-dir", "/dev/null/state"], "cannot create"),
    (["--target", "rediss://127.0.0.1:1", "--tls-ca", "/nonexistent"], "cannot load /nonexistent"),
])
def test_a_bad_option_gets_one_line(arguments, words):
    assert words in refusal("--target", NOWHERE, *arguments)


@pytest.mark.parametrize("text, words", [
    ('\nlisen = "x"', 'line 2: unknown key "lisen"'),
    ('password = "hunter2"', "password-file"),
    ("listen = ", "line 1"),
    ("[[target]]\ntls-ca = 'x'", "needs a url"),
    ("\n[[target]]\nurl = ''", "line 2: a target needs a url"),
    (f"[[target]]\nurl = '{NOWHERE}'\ntune = 'off'", "line 3: tune belongs above"),
])
def test_a_bad_file_gets_one_line(tmp_path, text, words):
    (tmp_path / "agent.toml").write_text(text)
    assert words in refusal("--target", NOWHERE, "--config", tmp_path / "agent.toml")


def test_a_busy_port_or_state_folder_gets_one_line(start_agent):
    agent = start_agent(NOWHERE, probes="off")
    assert "in use" in refusal("--target", NOWHERE, "--listen", agent.address)
    assert "another agent" in refusal("--target", NOWHERE, "--state-dir", agent.state_dir)


def test_a_file_gives_each_target_its_own_password(start_either, start_agent, tmp_path):
    first, second = start_either(requirepass="one two"), start_either()
    second("ACL", "SETUSER", "watcher", "on", ">hunter2", "+info")
    (tmp_path / "first").write_bytes(b"\xef\xbb\xbf\r\none two\r\n \t\r\n")
    (tmp_path / "agent.toml").write_bytes(f"""
        Tune = " OFF "
        [[target]]
        url = " REDIS://127.0.0.1:{first.port}/0 "
        password_file = "{tmp_path}/first"
        [[target]]
        url = "redis://watcher@127.0.0.1:{second.port}"
        """.replace("\n", "\r\n").encode())
    agent = start_agent(config=tmp_path / "agent.toml", env={"COWBELL_PASSWORD": "hunter2"})
    wait_until(lambda: len(agent.api(f"history?target={second.url}")) > 1)
    assert agent.metrics().all("redis_up") == [1, 1]
    # It asked once for each thing that it may not have, and then stopped.
    assert second.info("errorstats")["errorstat_NOPERM"]["count"] == 4
    shown = agent.log() + agent.get("/metrics") + agent.get("/api/v1/targets")
    assert "hunter2" not in shown and "one two" not in shown


@pytest.mark.parametrize("password, words", [("hunter2", "refused the user name or password"),
                                             ("right ", "ends with a space"),
                                             ("", "needs a password")])
def test_a_wrong_password_gets_one_line(start_either, start_agent, password, words):
    agent = start_agent(start_either(requirepass="right"), env={"COWBELL_PASSWORD": password})
    wait_until(lambda: words in agent.log())
    assert agent.log().count(words) == 1 and "hunter2" not in agent.log()
    assert agent.metrics()("cowbell_target_state", state="no_access") == 1
    assert agent.metrics()("redis_up") == 0
    assert agent.metrics()("redis_memory_used_bytes") is None


def test_unix_sockets_and_tls(start_either, start_agent, tmp_path):
    key = certificate = make_certificate(tmp_path, "IP:127.0.0.1")
    port = free_port()
    local = start_either(unixsocket=tmp_path / "socket")
    secure = start_either(tls_port=port, tls_cert_file=certificate, tls_key_file=key,
                          tls_ca_cert_file=certificate)
    agent = start_agent(f"unix://{tmp_path}/socket", f"rediss://127.0.0.1:{port}",
                        f"rediss://localhost:{port}",
                        tls_ca=certificate, tls_cert=certificate, tls_key=key)
    wait_until(lambda: [target.get("pid") for target in agent.api("targets")]
               == [local.pid, secure.pid, None])
    wait_until(lambda: "hostname mismatch" in agent.api("targets")[2]["problem"])


def test_a_proxy_gets_only_info_figures(reference, start_agent):
    with fake_server(answering_info(reference("INFO", "ALL"))) as url:
        agent = start_agent(url)
        await_state(agent, "up")
        metrics = agent.metrics()
        assert metrics("redis_process_id") == reference.pid
        assert metrics("cowbell_target_process_found") == 0
        for name in ("fork_duration_seconds_count", "cow_faults_total", "page_table_bytes"):
            assert metrics("cowbell_" + name) is None
        assert "proxy" in agent.api("targets")[0]["why_no_process"]


def test_a_servers_text_stays_text(start_agent):
    info = (b'redis_version:7"}\\ \xff\x1b[2J\r\nused_memory:nan\r\nmaxmemory:1e999\r\n'
            b'errorstat_a"b:count=1\r\nslave0:ip=a,port=1,state=online,offset=1\r\n'
            b'slave1:ip=a,port=1,state=online,offset=1\r\nmaster_repl_offset:9\r\n')
    with fake_server(answering_info(info)) as url:
        agent = start_agent(url, probes="off")
        await_state(agent, "up")
        metrics = agent.metrics()
        assert metrics("redis_errors_total", err='a\\"b') == 1
        assert metrics("redis_memory_used_bytes") is None
        assert metrics("cowbell_replica_lag_bytes") == 8
        assert agent.api("targets")[0]["version"].startswith('7"}')
        assert "\x1b" not in agent.tool("report").stdout


@pytest.mark.parametrize("reply, words", [
    (b"HTTP/1.1 400 Bad Request\r\n\r\n", "Redis protocol"),
    (b"*2000000000\r\n", "Redis protocol"),
    (b"*1\r\n" * 1000, "Redis protocol"),
    (b"$9000000\r\n" + b"x" * 5_000_000, "over 4 MB"),
    (b"+OK\r\n", "names no version"),
], ids=["http", "huge array", "deep", "huge text", "empty"])
def test_something_that_is_no_server_is_down(start_agent, reply, words):
    with fake_server(lambda _: reply) as url:
        agent = start_agent(url, probes="off")
        wait_until(lambda: words in agent.api("targets")[0]["problem"])


def test_without_privilege_it_serves_proc_and_info(reference, start_agent):
    agent = start_agent(reference, prefix=["setpriv", "--bounding-set", "-bpf,-perfmon,-sys_admin"])
    reference("BGSAVE")
    save, = await_saves(agent, 1)
    metrics = agent.metrics()
    assert set(metrics.all("cowbell_probe_attached")) == {0}
    assert metrics("cowbell_cow_copied_bytes_total") is None
    assert metrics("cowbell_page_table_bytes") > 0
    assert save["fork_seconds"] == reference.info()["latest_fork_usec"] / 1e6
    assert all("CAP_BPF" in probe["obstacle"] for probe in agent.api("agent")["probes"])
    assert agent.log().count("lacks CAP_BPF") == 1


@pytest.mark.probes
def test_it_follows_a_server_that_starts_late_and_restarts(start_either, start_agent):
    server = start_either(start=False)
    agent = start_agent(server)
    assert agent.metrics()("redis_up") == 0
    for count in (1, 2):
        server.start()
        wait_until(lambda: agent.api("targets")[0].get("pid") == server.pid)
        server("BGSAVE")
        await_saves(agent, count)
        server.kill()
        await_state(agent, "down")
        assert agent.metrics()("cowbell_fork_duration_seconds_count") == count
    assert agent.metrics()("cowbell_target_restarts_total") == 1


def test_it_tells_systemd_and_stops_cleanly(reference, start_agent, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(tmp_path / "notify"))
        notices.settimeout(30)
        agent = start_agent(reference, env={"NOTIFY_SOCKET": str(tmp_path / "notify"),
                                            "WATCHDOG_USEC": "900000"})
        assert [notices.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
    assert agent.stop() == 0


@pytest.mark.parametrize("method, path, status", [
    ("POST", "/api/v1/targets", 405), ("DELETE", "/", 405), ("GET", "/api/v1/nothing", 404),
    ("GET", "/../../etc/passwd", 404), ("GET", "/api/v1/saves?target=other", 404),
    ("GET", "/api/v1/saves?limit=-1", 400)])
def test_http_is_read_only(start_agent, method, path, status):
    agent = start_agent(NOWHERE, probes="off")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refused:
        opener.open(urllib.request.Request(f"http://{agent.address}{path}", method=method))
    assert refused.value.code == status


def test_thp_always_is_warned_of(start_agent, tmp_path):
    thp = tmp_path / "sys/kernel/mm/transparent_hugepage"
    thp.mkdir(parents=True)
    (thp / "enabled").write_text("[always] madvise never\n")
    os.symlink("/proc", tmp_path / "proc")
    agent = start_agent(NOWHERE, host_root=tmp_path, probes="off")
    assert agent.metrics().all("cowbell_thp_mode") == [1, 0, 0]
    assert agent.metrics()("cowbell_finding", check="thp_mode", severity="warning") == 1
    assert "THP is always" in agent.log() and "copies a single base page" in agent.log()


def test_doctor_gives_evidence_a_fix_and_a_status(start_either, start_agent):
    server = start_either(maxmemory="4mb", maxmemory_policy="volatile-lru")
    agent = start_agent(server)

    def findings(*options):
        run = agent.tool("doctor", "--json", "--target", server.url, *options)
        found = {finding["check"]: finding for finding in json.loads(run.stdout)["findings"]}
        worst = max(["ok", "note", "warning", "critical"].index(finding["severity"])
                    for finding in found.values())
        assert run.returncode == max(0, worst - 1)
        return found

    assert "evictable_keys" not in findings()
    server.shared.pipeline(("SET", key, "x" * 1000) for key in range(6000))
    wait_until(lambda: agent.metrics()("cowbell_finding", check="evictable_keys"))
    for found in (findings(), findings("--direct")):
        assert found["evictable_keys"]["severity"] == "critical"
        assert "0% of the keys" in found["evictable_keys"]["evidence"]
    assert "Fix: Give keys TTLs" in agent.tool("doctor").stdout
    agent.stop()
    gone = agent.tool("doctor")
    assert gone.returncode == 3 and "cannot reach" in gone.stderr


def test_doctor_and_top_lead_with_the_server_in_trouble(start_redis, start_agent):
    well = start_redis()
    cut_off = start_redis(replicaof=["127.0.0.1", free_port()])
    stopped = start_redis()
    agent = start_agent(well, cut_off, stopped, probes="off")
    os.kill(stopped.pid, signal.SIGSTOP)
    await_state(agent, "stalled", target=stopped.url)

    def top():
        well.shared.pipeline([("SET", "a", 1)] + [("GET", key) for key in "aaab" * 100])
        lines = agent.tool("top", "--count", "1").stdout.splitlines()
        return [dict(zip(("target", "state", "role"), line.split()), line=line)
                for line in lines[1:4]]

    rows = wait_until(lambda: "75%" in (rows := top())[2]["line"] and rows)
    assert [row["target"] for row in rows] == [stopped.url, cut_off.url, well.url]
    assert [row["role"] for row in rows] == ["primary", "replica", "primary"]
    assert "primary_link" in rows[1]["line"]
    doctor = agent.tool("doctor").stdout
    assert doctor.index(stopped.url) < doctor.index(cut_off.url) < doctor.index(well.url)
    assert "as a primary; 75.0% of its reads" in doctor


def test_a_server_with_too_many_clients_is_not_down(start_either, start_agent):
    server = start_either(maxclients=1)
    wait_until(lambda: server.client().reply("PING") == "PONG")
    agent = start_agent(server, probes="off")
    wait_until(lambda: "too many clients" in agent.api("targets")[0]["problem"])
    assert agent.api("targets")[0]["state"] == "no_access"


def test_report_and_top(reference, start_agent):
    # Short waits for a CPU would push this stall out of the ten that top shows.
    agent = start_agent(reference, stall_threshold_ms=100)
    reference("BGSAVE")
    await_saves(agent, 1)
    await_rest(reference)
    reference("DEBUG", "SLEEP", 0.2)
    wait_until(lambda: agent.metrics()("cowbell_stalls_total", cause="slow_command"))
    report = agent.tool("report", "--since", "1H").stdout
    assert "rdb save, ok" in report and "DEBUG took" in report
    assert "No saves." in agent.tool("report", "--since", "0s").stdout
    top = agent.tool("top", "--count", "2", "--interval", "0.1").stdout
    assert top.count("EVICT/s") == 2 and "slow_command" in top
    for arguments, words in [(["report", "--since", "soon"], "such as 90s"),
                             (["top", "--target", NOWHERE], "does not watch")]:
        run = agent.tool(*arguments)
        assert run.returncode == 3 and words in run.stderr


@pytest.mark.parametrize("stray", ["redis://:hunter2@127.0.0.1:1", "--password=hunter2"])
def test_the_tool_does_not_repeat_a_stray_argument(stray):
    done = subprocess.run([binary("cowbell"), "doctor", stray], capture_output=True, text=True)
    assert done.returncode != 0 and "not expected" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
