"""Finding servers with no target given. Containers are in tests/guest/test_containers.py."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agent_steps import await_rest, await_state, reload
from harness import binary, free_port, wait_until
from harness.peers import PEERS, flavour_of
from harness.relay import Relay

pytestmark = [pytest.mark.slow, pytest.mark.probes]

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
CHURN = int(os.environ.get("COWBELL_CHURN", 20))

# Takes a server's name and a port, and prints all that it is sent.
IMPOSTOR = """
import ctypes, socket, sys
ctypes.CDLL(None).prctl(15, b"redis-server")
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as client:
            print(client.recv(65536), flush=True)
            client.sendall(b"-NOAUTH Authentication required.\\r\\n")
"""


def states(agent):
    return {target["target"]: target["state"] for target in agent.api("targets")}


def await_probes(agent, name):
    wait_until(lambda: agent.metrics()("cowbell_fork_duration_seconds_count", target=name)
               is not None, f"the probes to follow {name}")


def fork_and_stall(agent, server, name):
    await_probes(agent, name)
    await_rest(server)
    saves = len(agent.api(f"saves?target={name}"))
    server("BGSAVE")
    server("DEBUG", "SLEEP", 0.3)
    wait_until(lambda: len(agent.api(f"saves?target={name}")) == saves + 1, "the save")
    assert agent.api(f"saves?target={name}")[-1]["fork_seconds"] > 0
    wait_until(lambda: any(stall["duration_seconds"] > 0.2
                           for stall in agent.api(f"stalls?target={name}")), "the stall")


def test_doctor_says_when_no_server_is_found(start_inside, discover):
    agent = discover()
    assert "watching no server" in agent.tool("doctor").stdout
    server = start_inside()
    await_state(agent, "up", target=server.url)
    assert "watching no server" not in agent.tool("doctor").stdout


def test_it_finds_servers_started_before_and_after_it_and_follows_a_restart(
        sandbox, start_inside, start_cowbell, start_redis, discover):
    start_redis()  # Outside the namespace.
    before = start_inside(cluster_enabled="yes", cluster_port=free_port())
    agent = discover()
    assert states(agent) == {before.url: "up"}
    after = sandbox.start(start_cowbell)
    wait_until(lambda: states(agent) == {before.url: "up", after.url: "up"})
    for server in (before, after):
        fork_and_stall(agent, server, server.url)

    after.kill()
    await_state(agent, "down", target=after.url)
    sandbox.again(after.start)
    await_state(agent, "up", target=after.url)
    fork_and_stall(agent, after, after.url)
    metrics = agent.metrics()
    assert metrics("cowbell_target_restarts_total", target=after.url) == 1
    assert metrics("cowbell_fork_duration_seconds_count", target=after.url) == 2
    assert len(states(agent)) == 2


@pytest.mark.parametrize("program", PEERS, ids=flavour_of)
def test_each_peer_is_found_and_its_full_sync_is_known_for_one(
        sandbox, start_server, discover, program):
    primary = sandbox.start(start_server, program, repl_diskless_sync_delay=0,
                            rdb_key_save_delay=20_000)
    primary("DEBUG", "POPULATE", 50)
    agent = discover()
    await_probes(agent, primary.url)
    start_server(program, replicaof=["127.0.0.1", primary.port])
    save, = wait_until(lambda: agent.api("saves"), "the sync")
    assert (save["kind"], save["outcome"]) == ("sync", "ok")
    assert agent.metrics()("redis_instance_info", redis_mode="standalone") == 1


def test_kernel_figures_need_no_password_and_a_rule_adds_info(start_inside, discover, tmp_path):
    server = start_inside(requirepass="hunter2")
    agent = discover(env={"COWBELL_PASSWORD": "hunter2"})
    await_state(agent, "no_access")
    fork_and_stall(agent, server, server.url)
    metrics = agent.metrics()
    assert metrics("redis_up") is None and metrics("cowbell_finding", check="access") is None
    assert metrics("cowbell_page_table_bytes") > 0

    (tmp_path / "password").write_text("hunter2\n")
    reload(agent, tmp_path, f"""discover = true
        [[discovered]]
        user = "root"
        password-file = "{tmp_path}/password"
        labels = {{ team = "shop" }}""")
    await_state(agent, "up", team="shop")
    assert agent.metrics()("cowbell_fork_duration_seconds_count") == 1
    assert agent.api("saves")[0]["labels"] == {"team": "shop"}


def test_a_process_that_calls_itself_redis_gets_no_password(
        sandbox, start_inside, discover, tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    server = start_inside(requirepass="hunter2")
    agent = discover(f"""password-file = "{tmp_path}/password"
        [[discovered]]
        user = 0
        password-file = "{tmp_path}/password" """, probes="off")
    await_state(agent, "up")
    server.kill()
    # On the real server's port, and so under its name.
    with sandbox.popen([*NOBODY, sys.executable, "-c", IMPOSTOR, str(server.port)],
                       stdout=subprocess.PIPE, text=True) as impostor:
        await_state(agent, "no_access", target=server.url)
        heard = impostor.stdout.readline()
        impostor.kill()
        heard += impostor.stdout.read()
    assert "INFO" in heard and "AUTH" not in heard and "hunter2" not in heard


def test_other_network_and_mount_namespaces(sandbox, start_inside, discover, tmp_path):
    (tmp_path / "private").mkdir()
    apart = ["unshare", "--net", "--mount", "sh", "-c",
             f'ip link set lo up; mount -t tmpfs none {tmp_path}/private; exec "$@"', "-"]
    agent = discover()
    hidden = start_inside(prefix=apart, start=False)
    by_socket = start_inside(prefix=apart, start=False, unixsocket=tmp_path / "private/a b")
    sandbox.again(lambda: (hidden.start(wait=False), by_socket.start(wait=False, port=0)))
    wait_until(lambda: sorted(states(agent).values()) == ["no_access", "up"])
    unreachable, reached = agent.api("targets")
    assert re.fullmatch(rf"netns://\d+:{hidden.port}", unreachable["target"])
    assert "loopback of another network namespace" in unreachable["problem"]
    assert reached["target"] == f"unix://{tmp_path}/private/a b"
    await_probes(agent, unreachable["target"])


def test_a_configured_target_is_not_watched_twice(start_inside, discover, tmp_path):
    direct = start_inside(unixsocket=tmp_path / "socket")
    published = start_inside(pidfile=tmp_path / "pid")
    locked, ignored = start_inside(requirepass="hunter2"), start_inside()
    with contextlib.closing(Relay(published.port)) as relay:
        agent = discover(f"""
            [[target]]
            url = "unix://{tmp_path}/socket"
            name = "direct"
            [[target]]
            url = "redis://127.0.0.1:{relay.port}"
            name = "published"
            pid-file = "{tmp_path}/pid"
            [[target]]
            url = "redis://localhost:{locked.port}"
            name = "locked"
            [[discovered]]
            port = {ignored.port}
            ignore = true""")
        wait_until(lambda: states(agent) == {"direct": "up", "published": "up",
                                             "locked": "no_access"})
        for name, server in {"direct": direct, "published": published, "locked": locked}.items():
            fork_and_stall(agent, server, name)


def test_the_tuner_changes_a_discovered_server_only_if_a_rule_says_so(
        sandbox, start_inside, discover, tmp_path):
    server = start_inside(save="3600 1", disable_thp="no")
    server("DEBUG", "POPULATE", 100_000, "key", 1000)
    agent = discover(tune="apply", tune_allow="collapse", probes="off")
    wait_until(lambda: "tune = true" in agent.get("/api/v1/tune"))
    assert agent.api("tune")["changes"] == []
    reload(agent, tmp_path, "discover = true\n[[discovered]]\nuser = 0\ntune = true")
    wait_until(lambda: agent.metrics()("cowbell_tuner_collapse_ready", target=server.url))


def test_undo_finds_a_discovered_server_or_sees_that_it_has_gone(sandbox, start_inside, tmp_path):
    server = start_inside(hz=50, requirepass="hunter2")
    changes = ",".join(
        f"""{{"id": {number}, "knob": "hz", "target": "{target}", "instance": "", "from": "10",
        "to": "50", "evidence": "", "state": "kept", "outcome": "", "persisted": false,
        "began_unix_ms": 1, "updated_unix_ms": 1}}"""
        for number, target in enumerate([server.url, "container://gone:6379"], 1))
    (tmp_path / "tuning.json").write_text(f'{{"version": 1, "changes": [{changes}]}}')
    (tmp_path / "password").write_text("hunter2")
    (tmp_path / "agent.toml").write_text(f"""discover = true
        state-dir = "{tmp_path}"
        [[discovered]]
        user = 0
        password-file = "{tmp_path}/password" """)
    (tmp_path / "proc").symlink_to("/proc")
    with sandbox.popen([binary("cowbell"), "tune", "undo", "--config", tmp_path / "agent.toml",
                        "--host-root", tmp_path], stdout=subprocess.PIPE, text=True) as tool:
        assert "the server has gone" in tool.stdout.read()
    assert tool.returncode == 0 and server("CONFIG", "GET", "hz")[1] == b"10"


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_servers_that_have_gone_leave_nothing_behind(start_inside, discover):
    """COWBELL_CHURN sets how many start and stop, 20 at a time."""
    agent = discover(forget_after_seconds=1)
    # It may answer before it has started all its threads.
    wait_until(lambda: " serves http" in agent.log())
    process = Path(f"/proc/{agent.process.pid}")

    def holdings():
        return (len(list((process / "fd").iterdir())), len(list((process / "task").iterdir())),
                [sample[:2] for sample in agent.metrics().samples])

    def heap():
        return int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1])

    at_first, heaps = holdings(), [heap()]
    for _ in range(CHURN // 20):
        servers = [start_inside() for _ in range(20)]
        wait_until(lambda: all(states(agent).get(server.url) == "up" for server in servers))
        servers[0]("BGSAVE")
        for server in servers:
            server.kill()
        heaps.append(heap())
    # The first count of descriptors may include some that a scan held for a moment.
    wait_until(lambda: (now := holdings())[0] <= at_first[0] and now[1:] == at_first[1:])
    wait_until(lambda: heap() < heaps[0] + 4096, "the memory to be given back")
    print(f"anonymous kB: {heaps} then {heap()}; descriptors and threads: {at_first[:2]}")


@pytest.mark.slow
def test_files_of_servers_that_left_long_ago_are_deleted(discover, tmp_path):
    folder = tmp_path / "state/records/discovered"
    folder.mkdir(parents=True)
    for name, age in {"recent": 3600, "old": 90_000}.items():
        (folder / name).touch()
        os.utime(folder / name, (0, (folder / name).stat().st_mtime - age))
    discover(state_dir=tmp_path / "state", probes="off")
    wait_until(lambda: [file.name for file in folder.iterdir()] == ["recent"])


@pytest.mark.parametrize("capability", ["sys_ptrace", "dac_read_search,-dac_override"])
def test_without_a_capability_it_says_what_it_misses(sandbox, discover, capability):
    with sandbox.popen([*NOBODY, "redis-server", "--bind", "127.0.0.1", "--port", str(free_port())],
                       stdout=subprocess.DEVNULL) as server:
        try:
            agent = discover(probes="off", prefix=["setpriv", f"--bounding-set=-{capability}"])
            wait_until(lambda: agent.metrics()("cowbell_servers_left_out") == 1)
            assert agent.metrics()("cowbell_finding", check="discovery") == 1
        finally:
            server.kill()


def test_a_stopped_server_is_stalled_even_without_its_password(start_inside, discover):
    server = start_inside(requirepass="hunter2")
    agent = discover(probes="off")
    await_state(agent, "no_access")
    os.kill(server.pid, signal.SIGSTOP)
    await_state(agent, "stalled")
    os.kill(server.pid, signal.SIGCONT)
    await_state(agent, "no_access")
