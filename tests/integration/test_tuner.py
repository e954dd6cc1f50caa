"""The tuner on a real Redis. Host-wide knobs are changed only in tests/guest."""

import fcntl
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import binary, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.probes]

MIB = 1 << 20
KEYS = 100_000
LAZY_DEL = "lazyfree-lazy-user-del"


def memory(server, field):
    text = Path(f"/proc/{server.pid}/smaps_rollup").read_text()
    return 1024 * int(re.search(rf"^{field}: +(\d+)", text, re.MULTILINE)[1])


def advice(agent, knob):
    return next((piece for piece in agent.api("tune")["advice"] if piece["knob"] == knob), {})


def states(agent):
    return [change["state"] for change in agent.api("tune")["changes"]]


def rebuilds(agent):
    return agent.metrics()("cowbell_tuner_collapse_rebuilds_total") or 0


def setting(server, name):
    return server("CONFIG", "GET", name)[1]


def undo(agent, tmp_path, *words):
    return agent.tool("tune", "undo", "--state-dir", str(agent.state_dir),
                      "--host-root", str(tmp_path), *words)


@pytest.fixture
def large(start_redis):
    """About 110 MB. It would opt out of huge pages on a host whose mode is `always`."""
    server = start_redis(save="3600 1", disable_thp="no")
    server("DEBUG", "POPULATE", KEYS, "key", 1000)
    return server


def make_slow_deletes(server):
    fill = "for i = 1, 400000 do redis.call('SADD', KEYS[1], 'member' .. i) end"
    server("EVAL", fill, 1, "big")
    for name in ("a", "b"):
        server("COPY", "big", name)
    for name in ("a", "b", "big"):
        server("DEL", name)


def test_collapse_rebuilds_the_heap_after_a_save_and_never_during_one(large, start_agent, tmp_path):
    resident = memory(large, "Rss")
    agent = start_agent(large, tune="apply", tune_allow="collapse", probes="off")
    wait_until(lambda: rebuilds(agent) == 1)
    huge = memory(large, "AnonHugePages")
    assert huge > 90 * MIB and memory(large, "Rss") < 1.05 * resident
    assert agent.metrics()("cowbell_tuner_collapse_huge_bytes") == pytest.approx(huge, rel=0.1)

    large("CONFIG", "SET", "rdb-key-save-delay", 1000)
    large("BGSAVE")
    child = int(wait_until(lambda: re.search(r"saving started by pid (\d+)", large.log()))[1])
    large.shared.pipeline(("SETRANGE", f"key:{number}", 0, "x") for number in range(0, KEYS, 20))
    wait_until(lambda: agent.metrics()("cowbell_tuner_collapse_ready") == 0)
    assert memory(large, "AnonHugePages") < huge / 4 and rebuilds(agent) == 1
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: rebuilds(agent) == 2)
    assert memory(large, "AnonHugePages") > 0.9 * huge
    wait_until(lambda: "the next fork took" in agent.tool("tune", "history").stdout)
    assert "on huge pages" in agent.tool("tune").stdout

    assert "Undid collapse" in undo(agent, tmp_path).stdout
    wait_until(lambda: "undone" in advice(agent, "collapse").get("obstacle", ""))
    assert agent.metrics()("cowbell_tuner_collapse_ready") is None


def test_advice_is_shown_everywhere_and_changes_nothing(large, start_agent):
    huge = memory(large, "AnonHugePages")
    agent = start_agent(large, tune_allow="collapse", tune_window_ms=500, probes="off")
    wait_until(lambda: len(agent.api("tune")["servers"][0]["windows"]) >= 2)
    piece = advice(agent, "collapse")
    text = agent.tool("tune").stdout
    assert all(piece[field] in text for field in ("evidence", "gain", "command", "obstacle"))
    assert json.loads(agent.tool("tune", "--json").stdout)["advice"][0]["knob"]
    assert agent.metrics()("cowbell_tuner_advice", knob="collapse", target=large.url) == 1
    assert memory(large, "AnonHugePages") == huge
    assert not (agent.state_dir / "tuning.json").exists()


def test_without_the_capability_collapse_becomes_advice(large, start_agent):
    agent = start_agent(large, tune="apply", tune_allow="collapse", probes="off",
                        prefix=["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"])
    wait_until(lambda: states(agent) == ["refused"])
    assert "CAP_SYS_NICE" in advice(agent, "collapse")["obstacle"]


def test_undo_restores_a_setting_after_the_agent_is_killed_in_its_trial(
        start_redis, start_agent, tmp_path):
    server = start_redis(requirepass="hunter2")
    password = tmp_path / "password"
    password.write_text("hunter2\n")
    make_slow_deletes(server)
    agent = start_agent(server, tune="apply", tune_allow=LAZY_DEL, tune_window_ms=1000,
                        password_file=password, probes="off")
    wait_until(lambda: setting(server, LAZY_DEL) == b"yes")
    agent.stop(kill=True)

    refused = undo(agent, tmp_path)
    assert refused.returncode == 1 and "Could not undo" in refused.stdout
    assert undo(agent, tmp_path, "--password-file", str(password)).returncode == 0
    assert setting(server, LAZY_DEL) == b"no"
    history = agent.tool("tune", "history", "--state-dir", str(agent.state_dir)).stdout
    assert f"{LAZY_DEL} no -> yes on {server.url}: undone" in history and "3 slow DEL" in history
    assert "hunter2" not in (agent.state_dir / "tuning.json").read_text() + agent.log()
    assert "nothing to undo" in undo(agent, tmp_path).stdout


def write_kept_change(folder, server):
    change = {"id": 1, "knob": "hz", "target": server.url, "instance": server.info()["run_id"],
              "from": "10", "to": "50", "evidence": "", "state": "kept", "outcome": "",
              "persisted": False, "began_unix_ms": 1, "updated_unix_ms": 1}
    (folder / "tuning.json").write_text(json.dumps({"version": 1, "changes": [change]}))
    server("CONFIG", "SET", "hz", 50)


def tune_command(folder, *words):
    return [binary("cowbell"), "tune", *words, "--state-dir", folder, "--host-root", folder]


# Under another root the tool cannot see the server's process, as if it were remote.
@pytest.mark.parametrize("sees_the_file", [True, False])
@pytest.mark.parametrize("meanwhile", ["nothing", "rewrite", "rewrite and restart"])
def test_undo_takes_its_value_out_of_a_rewritten_config_file(
        start_either, tmp_path, meanwhile, sees_the_file):
    if sees_the_file:
        (tmp_path / "proc").symlink_to("/proc")
    config = tmp_path / "server.conf"
    config.write_text("# Mine\n")
    server = start_either(config=config)
    write_kept_change(tmp_path, server)
    if "rewrite" in meanwhile:
        server("CONFIG", "REWRITE")
    if "restart" in meanwhile:
        server.restart()
    subprocess.run(tune_command(tmp_path, "undo"), check=True)
    assert setting(server.restart(), "hz") == b"10"
    assert (config.read_text() == "# Mine\n") == (meanwhile == "nothing")


def test_undo_obeys_ctrl_c_and_can_be_run_again(reference, tmp_path):
    write_kept_change(tmp_path, reference)
    with open(tmp_path / "tuning.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tool = subprocess.Popen(tune_command(tmp_path, "undo"))
        try:
            status = Path(f"/proc/{tool.pid}/status")
            wait_until(lambda: int(re.search(r"SigCgt:\s(\w+)", status.read_text())[1], 16) & 2)
            tool.send_signal(signal.SIGINT)
            assert tool.wait(20) != 0
        finally:
            tool.kill()
    assert setting(reference, "hz") == b"50"
    subprocess.run(tune_command(tmp_path, "undo"), check=True)
    assert setting(reference, "hz") == b"10"


def test_a_save_that_the_server_cancels_is_not_a_failed_one(start_either, start_agent):
    server = start_either(rdb_key_save_delay=1_000_000)
    agent = start_agent(server, tune_window_ms=500)
    failed = {}

    def failed_saves_after(count):
        wait_until(lambda: len(agent.api("saves")) == count)
        seen = {window["ended_ms"] for window in agent.api("tune")["servers"][0]["windows"]}

        def two_more_windows():
            windows = agent.api("tune")["servers"][0]["windows"]
            failed.update({each["ended_ms"]: each["signals"]["failed_saves"] for each in windows})
            return len({window["ended_ms"] for window in windows} - seen) >= 2

        wait_until(two_more_windows)
        return sum(failed.values())

    def start_save():
        server("DEBUG", "POPULATE", 1000)
        server("BGSAVE")
        wait_until(lambda: agent.metrics()("cowbell_save_in_progress", kind="rdb"))

    start_save()
    server("FLUSHALL")
    assert failed_saves_after(1) == 0
    start_save()
    os.kill(server.child(), signal.SIGKILL)
    assert failed_saves_after(2) == 1


def test_the_journal_of_version_0_1_0_opens_whole(tmp_path):
    stored = Path(__file__).with_name("agent") / "fixtures/tuning-0.1.0.json"
    (tmp_path / "tuning.json").write_bytes(stored.read_bytes())
    shown = subprocess.run(tune_command(tmp_path, "history", "--json"), capture_output=True)
    changes = json.loads(stored.read_text())["changes"]
    assert len(changes) >= 2 and json.loads(shown.stdout)["changes"] == changes


def test_a_denied_config_set_becomes_advice(reference, start_agent):
    make_slow_deletes(reference)
    reference("ACL", "SETUSER", "default", "-config|set")
    agent = start_agent(reference, tune="apply", tune_allow=LAZY_DEL, tune_window_ms=500,
                        probes="off")
    wait_until(lambda: states(agent) == ["refused"])
    assert "refused CONFIG SET: NOPERM" in advice(agent, LAZY_DEL)["obstacle"]


@pytest.mark.parametrize("options, message", [
    ({"tune_allow": "maxmemory"}, "only ever advised"),
    ({"tune_allow": "colapse"}, "there is no knob"),
    ({"state_dir": None}, "needs a state-dir"),
])
def test_bad_options_are_named(reference, start_agent, options, message):
    with pytest.raises(AssertionError, match=message):
        start_agent(reference, tune="apply", **options)
