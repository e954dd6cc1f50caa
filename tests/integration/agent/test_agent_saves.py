"""The records of real saves, held to what the server and the kernel say of them."""

import json
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agent_steps import (MB, await_fresh_poll, await_no_child, await_running_save, await_saves,
                         await_state, fill, start_held_save)
from harness import ROOT, build_folder, wait_until
from harness.agent import Agent

pytestmark = pytest.mark.probes

BOTH_WAYS = pytest.mark.parametrize("probes", ["auto", "off"])


def proc_kilobytes(pid, file, name):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name + ":")) * 1024


def overwrite(server, keys):
    server.shared.pipeline(("SET", f"key:{key}", b"x" * 1000) for key in keys)


def test_a_record_agrees_with_the_kernels_own_accounts(either, start_agent):
    either("DEBUG", "POPULATE", 60_000, "key", 1000)
    agent = start_agent(either)
    page_tables = proc_kilobytes(either.pid, "status", "VmPTE")
    before = proc_kilobytes(either.pid, "smaps_rollup", "Pss_Anon")
    child = start_held_save(either)
    await_running_save(agent)
    overwrite(either, range(0, 60_000, 2))
    held = sum(proc_kilobytes(pid, "smaps_rollup", "Pss_Anon") for pid in (either.pid, child))
    await_fresh_poll(agent)
    live = agent.metrics()
    assert live("cowbell_save_in_progress", kind="rdb") == 1
    assert live("cowbell_cow_copied_bytes_total") > 0
    wait_until(lambda: agent.metrics()("cowbell_save_no_progress_seconds") > 0)
    wait_until(lambda: agent.api("targets")[0]["running_save"].get("extra_memory_bytes", 0)
               > 0.85 * (held - before), "a reading")
    os.kill(child, signal.SIGKILL)

    save, = await_saves(agent, 1)
    assert (save["kind"], save["outcome"], save["probed"]) == ("rdb", "killed", True)
    assert "signal 9" in save["detail"]
    assert save["extra_memory_bytes"] == pytest.approx(held - before, rel=0.15)
    assert save["page_table_bytes"] == pytest.approx(page_tables, rel=0.1)
    assert 0 < save["fork_page_table_seconds"] < save["fork_seconds"]
    assert save["fork_seconds"] <= either.info("stats")["latest_fork_usec"] / 1e6
    assert save["amplification"] == pytest.approx(1, abs=0.05)
    assert save["copy_curve"] == sorted(save["copy_curve"])
    assert save["copy_curve"][-1][1] == save["copied_bytes"] == save["cow_faults"] * 4096
    assert agent.metrics()("cowbell_saves_total", kind="rdb", outcome="killed") == 1


def test_a_save_that_ends_before_its_probes_are_attached_claims_no_zeros(either, start_agent):
    either("DEBUG", "POPULATE", 4)
    agent = start_agent(either, probes="tracepoint")
    os.kill(agent.process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, agent.process.pid, os.WSTOPPED)
    either("BGSAVE")
    await_no_child(either)
    os.kill(agent.process.pid, signal.SIGCONT)
    save, = await_saves(agent, 1)
    assert (save["outcome"], save["probed"]) == ("ok", True) and save["fork_seconds"] > 0
    assert not save.keys() & {"cow_faults", "copied_bytes", "fault_seconds", "thp_splits", "syncs",
                              "sync_seconds", "copied_after_exit_bytes"}
    assert save["copy_curve"] == []

    child = start_held_save(either)
    await_running_save(agent)
    os.kill(child, signal.SIGCONT)
    save = await_saves(agent, 2)[1]
    assert save["cow_faults"] > 0 and save["syncs"] > 0


@BOTH_WAYS
def test_kinds_and_outcomes(start_either, start_agent, probes):
    server, replica = start_either(repl_diskless_sync_delay=0), start_either()
    server("DEBUG", "POPULATE", 100)
    agent = start_agent(server, probes=probes)

    def next_record(*command, on=server):
        count = len(agent.api("saves"))
        on(*command)
        save = await_saves(agent, count + 1)[-1]
        await_no_child(server)
        assert save["probed"] == (probes == "auto")
        assert ("fork_page_table_seconds" in save) == (probes == "auto")
        assert "copied_bytes" not in save or probes == "auto"
        return save["kind"], save["outcome"]

    assert next_record("BGSAVE") == ("rdb", "ok")
    assert next_record("BGREWRITEAOF") == ("aof", "ok")
    assert next_record("REPLICAOF", "127.0.0.1", server.port, on=replica) == (
        "sync", "ok" if probes == "auto" else "unknown")
    (server.dir / "dump.rdb").unlink()
    (server.dir / "dump.rdb" / "in the way").mkdir(parents=True)
    assert next_record("BGSAVE") == ("rdb", "failed")
    assert len(agent.api("saves")) == 4
    wait_until(lambda: agent.metrics()("cowbell_finding", check="last_save", severity="critical"))


@BOTH_WAYS
def test_every_fork_between_two_scrapes_is_counted(either, start_agent, probes):
    agent = start_agent(either, probes=probes)
    first = agent.metrics()
    for _ in range(3):
        either("BGSAVE")
        await_no_child(either)
    await_saves(agent, 3)
    second = agent.metrics()
    assert sum(first.all("cowbell_saves_total")) == 0
    assert sum(second.all("cowbell_saves_total", kind="rdb")) == 3
    counts = [scrape("cowbell_fork_duration_seconds_count") for scrape in (first, second)]
    assert counts == ([0, 3] if probes == "auto" else [None, None])


def test_a_save_that_began_before_the_agent_has_a_record(either, start_agent):
    either("DEBUG", "POPULATE", 4)
    child = start_held_save(either)
    agent = start_agent(either)
    assert agent.metrics()("cowbell_save_in_progress", kind="rdb") == 1
    os.kill(child, signal.SIGKILL)
    save, = await_saves(agent, 1)
    assert (save["outcome"], save["probed"]) == ("failed", False)


def test_a_save_whose_server_is_killed_has_a_record(either, start_agent):
    either("DEBUG", "POPULATE", 4)
    agent = start_agent(either)
    start_held_save(either)
    wait_until(lambda: agent.metrics()("cowbell_save_in_progress", kind="rdb"))
    either.kill()
    save, = await_saves(agent, 1)
    assert save["kind"] == "rdb" and save["outcome"] in ("killed", "unknown")


def test_the_forecast_is_near_the_third_save_of_a_steady_load(either, start_agent):
    keys = int(os.environ.get("COWBELL_FORECAST_KEYS", 100_000))
    either("DEBUG", "POPULATE", keys, "key", 1000)
    agent = start_agent(either)
    choose = random.Random(1)
    for number in range(3):
        # A save that begins before the last one's holes are gone costs more.
        wait_until(lambda: (memory := either.info("memory"))["used_memory_rss"]
                   < 1.12 * memory["used_memory"] + 16 * MB and not memory["active_defrag_running"])
        forecast = agent.api("targets")[0]["forecast"]
        # Held, so that each save meets the same writes however busy this machine is.
        either("CONFIG", "SET", "rdb-key-save-delay", -10)
        either("BGSAVE")
        child = either.child()
        os.kill(child, signal.SIGSTOP)
        overwrite(either, choose.choices(range(keys), k=keys // 5))
        await_fresh_poll(agent)
        os.kill(child, signal.SIGCONT)
        save = await_saves(agent, number + 1)[-1]
        await_no_child(either)
    print(forecast, save)
    assert forecast["based_on_saves"] == 2 and forecast["fits"]
    assert forecast["extra_memory_bytes"] == pytest.approx(save["extra_memory_bytes"], rel=0.25)
    assert forecast["fork_seconds"] > 0


def test_watching_a_save_never_walks_the_servers_page_tables(reference, tmp_path):
    fill(reference, 16)
    trace = tmp_path / "opened"
    prefix = ["strace", "-D", "-f", "--seccomp-bpf", "-e", "trace=openat", "-o", str(trace)]
    with Agent(reference.url, prefix=prefix, tune="off") as agent:
        child = start_held_save(reference)
        await_fresh_poll(agent)
        agent.metrics()
        os.kill(child, signal.SIGKILL)
        await_saves(agent, 1)
        agent.stop()
    opened = trace.read_text()
    walks = set(re.findall(r'/proc/[^"]*/(?:smaps|numa_maps|pagemap)[^"]*', opened))
    assert walks == {f"/proc/{child}/smaps_rollup"}


def test_only_the_server_that_saves_is_counted_though_both_are_pid_1(start_either, start_agent):
    prefix = ["unshare", "--pid", "--fork", "--kill-child"]
    saver, bystander = start_either(prefix=prefix), start_either(prefix=prefix)
    assert saver.info("server")["process_id"] == bystander.info("server")["process_id"] == 1
    agent = start_agent(saver, bystander)
    for saves in (1, 2):
        wait_until(lambda: agent.metrics()("cowbell_target_restarts_total", target=saver.url)
                   == saves - 1)
        assert [target["pid"] for target in agent.api("targets")] == [
            saver.child(), bystander.child()]
        saver("BGSAVE")
        await_saves(agent, saves)
        forks = agent.metrics().all("cowbell_fork_duration_seconds_count")
        assert forks == [saves, 0]
        assert agent.metrics()("cowbell_cow_faults_total", target=bystander.url) == 0
        if saves == 1:
            saver.kill()
            await_state(agent, "down", target=saver.url)
            saver.start()


def test_records_outlive_a_killed_agent(reference, start_agent):
    agent = start_agent(reference)
    reference("BGSAVE")
    reference("DEBUG", "SLEEP", 0.2)
    saves = await_saves(agent, 1)
    stalls = wait_until(lambda: agent.api("stalls"))
    file, = wait_until(lambda: list(agent.state_dir.glob("records/*.jsonl")))
    wait_until(lambda: {'{"save"', '{"stall'} <= {line[:7] for line in file.read_text().split()})
    agent.stop(kill=True)
    with file.open("a") as torn:
        torn.write('{"stall":{"started_unix')
    agent.start()
    assert agent.api("saves")[0]["fork_seconds"] == saves[0]["fork_seconds"]
    assert agent.api("stalls")[0] == stalls[0]
    report = json.loads(agent.tool("report", "--json").stdout)
    assert len(report["targets"][0]["saves"]) == 1


def test_the_demo_reports_a_real_save():
    command = [sys.executable, ROOT / "scripts/launch.py", build_folder() / "bin", "--demo"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for words in ("of 512 MB", "keys evicted", "rdb save, ok", "of page tables", "amplification",
                  "fsync", "faults"):
        assert words in report
    assert " 0 keys evicted" not in report and " 0 expired" not in report
