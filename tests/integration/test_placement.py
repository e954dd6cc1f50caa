"""oom-score-adj and the CPU lists, as the kernel sees them."""

import os
from pathlib import Path

import pytest

from harness import ServerExited, free_port, wait_until

CPUS = sorted(os.sched_getaffinity(0))
FIRST, LAST = CPUS[0], CPUS[-1]
FROM_100 = ["choom", "-n", "100", "--"]


def score(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


def held_child(server, command):
    server("DEBUG", "POPULATE", 1000)
    server("CONFIG", "SET", "rdb-key-save-delay", 1_000_000)
    server(command)
    return wait_until(server.children)[0]


@pytest.mark.parametrize("mode, primary, replica, child", [
    ("yes", 250, 400, 1000), ("relative", 250, 400, 1000), ("absolute", 150, 300, 950)])
def test_the_oom_score_follows_the_role(start_either, mode, primary, replica, child):
    server = start_either(prefix=FROM_100, oom_score_adj=mode, oom_score_adj_values=[150, 300, 950])
    assert server("CONFIG", "GET", "oom-score-adj")[1] == mode.replace("relative", "yes").encode()
    assert score(server.pid) == primary
    server("REPLICAOF", "127.0.0.1", free_port())
    assert score(server.pid) == replica
    server("REPLICAOF", "NO", "ONE")
    assert score(server.pid) == primary
    pid = held_child(server, "BGSAVE")
    wait_until(lambda: score(pid) == child, "the child's score")


def test_the_oom_score_is_changed_and_put_back_at_run_time(start_either):
    server = start_either(prefix=FROM_100)
    server("CONFIG", "SET", "oom-score-adj-values", "50 200 800")
    assert score(server.pid) == 100
    server("CONFIG", "SET", "oom-score-adj", "yes")
    assert score(server.pid) == 150
    server("CONFIG", "SET", "oom-score-adj-values", "2000 2000 2000")
    assert score(server.pid) == 1000
    server("CONFIG", "SET", "oom-score-adj", "no")
    assert score(server.pid) == 100


@pytest.mark.parametrize("name, value", [
    ("oom-score-adj", "maybe"), ("oom-score-adj-values", "1 2"), ("server_cpulist", "0"),
    ("oom-score-adj-values", "0 0 2001"), ("oom-score-adj-values", "a b c")])
def test_bad_values_are_refused_as_in_redis(cowbell, reference, name, value):
    command = ["CONFIG", "SET", name, value]
    assert cowbell.shared.reply(*command) == reference.shared.reply(*command) != "OK"


def cpus_by_thread(server):
    return {(task / "comm").read_text().strip(): os.sched_getaffinity(int(task.name))
            for task in Path(f"/proc/{server.pid}/task").iterdir()}


@pytest.mark.parametrize("lists, serving, background", [
    ({"server_cpulist": FIRST, "bio_cpulist": f"{LAST}-{LAST + 1}:2"}, {FIRST}, {LAST}),
    ({"server_cpulist": LAST}, {LAST}, set(CPUS)),
    ({"bio_cpulist": f"{FIRST}, 1023", "bgsave_cpulist": LAST}, set(CPUS), {FIRST})])
def test_threads_run_on_their_lists(start_cowbell, lists, serving, background):
    threads = cpus_by_thread(start_cowbell(io_threads=2, **lists))
    assert threads["cowbell-server"] == serving
    assert threads["aof-sync"] == threads["cowbell-free"] == threads["resolver"] == background


@pytest.mark.parametrize("command, cpu", [("BGSAVE", FIRST), ("BGREWRITEAOF", LAST)])
def test_children_run_on_their_lists(start_cowbell, command, cpu):
    server = start_cowbell(bgsave_cpulist=FIRST, aof_rewrite_cpulist=LAST)
    child = held_child(server, command)
    wait_until(lambda: os.sched_getaffinity(child) == {cpu}, "the child to move", timeout=20)
    assert os.sched_getaffinity(server.pid) == set(CPUS)


@pytest.mark.parametrize("text", ["a", "3-1", "0-3:0", "-1", "0-", "0:2", "0-99999"])
def test_a_list_that_is_not_one_stops_the_start(start_cowbell, text):
    with pytest.raises(ServerExited, match="list of CPUs"):
        start_cowbell(server_cpulist=text)


def test_a_list_of_absent_cpus_is_logged(start_cowbell):
    assert "Cannot use bgsave-cpulist 1023" in start_cowbell(bgsave_cpulist=1023).log()
