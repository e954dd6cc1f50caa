"""The tuner on a real Redis. Host-wide knobs are changed only in tests/guest."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import wait_until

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
