"""A host's life, from installation to purge. Each test goes on from the one before."""

import json
import re

import pytest

from harness import wait_until
from harness.agent import Metrics

pytestmark = [pytest.mark.xdist_group("systemd"), pytest.mark.timeout(900)]

THP = "/sys/kernel/mm/transparent_hugepage"
DEFAULTS = "/usr/share/cowbell/defaults"
CAPABILITIES = {"dac_read_search": 2, "sys_ptrace": 19, "sys_nice": 23, "perfmon": 38, "bpf": 39}
TOUCH_LUAS_HEAP = "redis-cli -e eval 'collectgarbage()' 0"
RULED_OUT = {
    "function": set(),
    "kprobe": {"fork", "page_table_copy", "cow", "cow_time", "thp_split", "fsync", "child_fsync"},
    "tracepoint": {"cow_time"},
}


def wait(condition, what):
    return wait_until(condition, what, timeout=180)


def show(debian, unit, name):
    return debian(f"systemctl show --value -p {name} {unit}")


def get(debian, path):
    return debian(f"busybox wget -qO- http://127.0.0.1:19121{path}")


def metrics(debian):
    return Metrics(get(debian, "/metrics"))


def server_pid(debian):
    return re.search(r"process_id:(\d+)", debian("redis-cli info server"))[1]


def read_child(pid):
    """Shell text that sets $child."""
    return f"read -r child </proc/{pid}/task/{pid}/children || true"


def identity(debian, unit):
    """Its user and its capabilities."""
    process = f"/proc/{show(debian, unit, 'MainPID')}"
    mask = int(debian(f"grep CapPrm {process}/status").split()[1], 16)
    names = {bit: name for name, bit in CAPABILITIES.items()}
    uid = debian(f"grep Uid {process}/status").split()[1]
    return debian(f"id -un {uid}"), {names.get(bit, bit) for bit in range(64) if mask >> bit & 1}


def drop_in(debian, unit, *lines):
    folder = f"/etc/systemd/system/{unit}.service.d"
    debian(f"mkdir -p {folder}; printf '%s\\n' '[Service]' {' '.join(lines)} >{folder}/test.conf\n"
           "systemctl daemon-reload")


def configure_agent(debian, *lines, target=None):
    """Without a target, the lines are added to the configuration as shipped. An emulated server
    stalls all the time by the default threshold, which the tuner would take for its own harm."""
    lines += (f"stall-threshold-ms = {10_000 if target else 1000}", "heartbeat-ms = 250")
    rest = f'target = ["{target}"]' if target else debian(f"cat {DEFAULTS}/agent.toml")
    debian("\n".join(["cat >/etc/cowbell/agent.toml <<'END'", *lines, rest, "END",
                      "systemctl restart cowbell-agent"]))


def start_large_redis(debian):
    debian("systemd-run --unit large-redis --uid redis -p Type=notify -p KillSignal=KILL "
           "redis-server --port 6390 --bind 127.0.0.1 --supervised systemd\n"
           "redis-cli -p 6390 setrange ballast 300000000 x")


def check_that_a_save_is_measured(debian):
    before = wait(lambda: (m := metrics(debian))("cowbell_fork_duration_seconds_count") is not None
                  and m("cowbell_target_process_found") and m, "the probes to follow the server")
    # The tracepoint tier attaches probes at the fork, and so small a save would be over first.
    child = debian(
        f"redis-cli -e set written-before-the-save 1 >/dev/null; {TOUCH_LUAS_HEAP} >/dev/null\n"
        "redis-cli config set rdb-key-save-delay $((3000000 / $(redis-cli dbsize))) >/dev/null\n"
        f"redis-cli bgsave >/dev/null; {read_child(server_pid(debian))}\n"
        "kill -STOP $child; redis-cli config set rdb-key-save-delay 0 >/dev/null; echo $child")
    wait(lambda: "running_save" in get(debian, "/api/v1/targets"), "the agent to see the fork")
    debian(f"{TOUCH_LUAS_HEAP}; kill -CONT {child}")
    wait(lambda: "rdb_bgsave_in_progress:0" in debian("redis-cli info persistence"), "the save")
    after = metrics(debian)

    def rise(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert rise("cowbell_fork_duration_seconds_count") == 1
    assert rise("cowbell_fork_page_table_copy_seconds_sum") > 0
    assert rise("cowbell_cow_faults_total") > 0
    assert rise("cowbell_fsync_duration_seconds_count", file="rdb") >= 1


def check_that_stalls_are_explained(debian):
    """Emulation itself stalls the server, so each of these is the longest of its cause."""
    def longest(cause):
        return max((stall for stall in json.loads(get(debian, "/api/v1/stalls"))["stalls"]
                    if stall["cause"] == cause and stall["duration_seconds"] > 1
                    and stall["started_unix_ms"] >= began),
                   key=lambda stall: stall["duration_seconds"], default=None)

    began = int(debian("date +%s%3N"))
    debian("redis-cli config set slowlog-log-slower-than -1\n"
           "redis-cli eval \"local began = redis.call('time')[1] repeat for i = 1, 100000 do end "
           "until redis.call('time')[1] - began > 2\" 0")
    script = wait(lambda: longest("slow_command"), "the script's stall")
    assert (script["command"], script["work"]) == ("EVAL", "script")
    assert any("lua" in frame for stack in script["stacks"] for frame in stack["frames"])
    assert sum(script["split_seconds"].values()) == pytest.approx(script["duration_seconds"])

    pid = server_pid(debian)
    debian(f"kill -STOP {pid}; sleep 2; kill -CONT {pid}")
    assert wait(lambda: longest("stopped"), "the stop")["split_seconds"]["stopped"] > 1.5
    debian("redis-cli client pause 3000; redis-cli ping")
    wait(lambda: longest("paused"), "the pause")
    debian("redis-cli config set slowlog-log-slower-than 10000")


def test_agent_watches_debians_redis(debian):
    assert debian.attempt("systemctl is-active cowbell-server cowbell-agent")[0] != 0
    debian("systemctl start redis-server; systemctl enable --now cowbell-agent")
    check_that_a_save_is_measured(debian)
    assert metrics(debian)("cowbell_target_info", product="redis") == 1
    check_that_stalls_are_explained(debian)
    configure_agent(debian)


def test_server_takes_its_place_and_neither_is_root(debian):
    debian("systemctl disable --now redis-server; systemctl enable --now cowbell-server")
    assert debian("redis-cli ping") == "PONG"
    wait(lambda: metrics(debian)("cowbell_target_info", product="cowbell"), "the new server")
    assert identity(debian, "cowbell-server") == ("cowbell", set())
    assert identity(debian, "cowbell-agent") == ("cowbell-agent", set(CAPABILITIES) - {"sys_nice"})
    front = "/proc/$(busybox pidof cowbell-http)/status"
    assert debian(f"grep CapPrm {front}").split()[1] == "0" * 16
    wait(lambda: metrics(debian)("redis_up", unit="cowbell-server.service"), "its unit")
    listening = set(re.findall(r"(\S+:\d+) .*LISTEN", debian("busybox netstat -ltn")))
    assert listening == {"127.0.0.1:6379", "::1:6379", "127.0.0.1:19121"}


def test_a_reload_takes_a_socket_in_tmp_and_refuses_a_bad_file(debian):
    debian("systemd-run --unit in-tmp --uid redis -p Type=notify redis-server --port 0 --save '' "
           "--unixsocket /tmp/redis.sock --unixsocketperm 666 --supervised systemd\n"
           "echo 'lisen = 1' >>/etc/cowbell/agent.toml")
    pid = show(debian, "cowbell-agent", "MainPID")
    assert debian.attempt("systemctl reload cowbell-agent")[0] != 0
    debian("echo 'target = \"unix:///tmp/redis.sock\"' >/etc/cowbell/agent.toml\n"
           "systemctl reload cowbell-agent")
    wait(lambda: metrics(debian)("cowbell_target_origin", origin="configured")
         and metrics(debian).all("redis_up") == [1], "the socket")
    assert show(debian, "cowbell-agent", "MainPID") == pid
    debian("systemctl stop in-tmp")


@pytest.mark.parametrize("unit", ["cowbell-server", "cowbell-server@other", "cowbell-agent"])
def test_exposure_is_at_most_3(debian, unit):
    print(debian(f"systemd-analyze security --threshold=30 {unit}.service | tail -1"))


@pytest.mark.parametrize("tier", ["function", "kprobe", "tracepoint"])
def test_probes_attach_without_root_or_name_perf_event_paranoid(debian, tier):
    assert debian("cat /proc/sys/kernel/perf_event_paranoid") == "3"
    configure_agent(debian, f'probes = "{tier}"')
    off = {probe["probe"]: probe["obstacle"]
           for probe in json.loads(get(debian, "/api/v1/agent"))["probes"] if not probe["attached"]}
    assert set(off) == RULED_OUT[tier]
    for obstacle in off.values():
        if needed := re.fullmatch(r"the (\w+) probe is off", obstacle):
            obstacle = off[needed[1]]
        assert "perf_event_paranoid" in obstacle
    if "fork" not in off:
        check_that_a_save_is_measured(debian)


def test_killed_server_returns_with_its_data_and_the_agent_follows(debian):
    configure_agent(debian)
    debian("redis-cli config set appendonly yes; redis-cli config rewrite")
    wait(lambda: re.search(r"aof_rewrite_in_progress:0\s+aof_rewrite_scheduled:0",
                           debian("redis-cli info persistence")), "the first AOF")
    wait(lambda: metrics(debian)("cowbell_target_process_found"), "the agent")
    debian("redis-cli -e set acknowledged yes; systemctl kill --signal KILL cowbell-server")
    wait(lambda: metrics(debian)("cowbell_target_restarts_total") == 1, "the restart")
    wait(lambda: show(debian, "cowbell-server", "SubState") == "running", "the load")
    assert show(debian, "cowbell-server", "NRestarts") == "1"
    assert debian("redis-cli get acknowledged") == "yes"
    check_that_a_save_is_measured(debian)


def test_killed_primary_loses_no_write_that_wait_confirmed(debian):
    primary, replica = "cowbell-server@primary", "cowbell-server@replica"
    for name, lines in ("primary", "'port 6381'"), ("replica", "'port 6382' 'replicaof ::1 6381'"):
        debian(f"printf '%s\\n' 'bind ::1' {lines} | install -o cowbell -m 640 /dev/stdin "
               f"/etc/cowbell/server/{name}.conf")

    def is_linked():
        return "master_link_status:up" in debian("redis-cli -h ::1 -p 6382 info replication")

    debian(f"systemctl start {primary} {replica}")
    wait(is_linked, "the first sync")
    cli = "redis-cli -e -h ::1 -p 6381"
    confirmed = debian(f"printf 'incr counter\\nwait 1 0\\n%.0s' $(seq 50) | {cli}")
    assert confirmed.split()[-2:] == ["50", "1"]
    debian(f"systemctl kill --signal KILL {primary}")
    wait(lambda: show(debian, primary, "NRestarts") == "1", "the restart")
    assert wait(lambda: (tried := debian.attempt(f"{cli} incr counter"))[0] == 0
                and tried[1], "the primary to serve") == "51"
    wait(lambda: debian("redis-cli -h ::1 -p 6382 get counter") == "51", "the replica")
    debian(f"systemctl stop {primary} {replica}; rm /etc/cowbell/server/{{primary,replica}}.conf")


def test_oom_killed_save_child_leaves_the_service_running(debian):
    pid = show(debian, "cowbell-server", "MainPID")
    debian("redis-cli config set rdb-key-save-delay 60000000; redis-cli bgsave\n"
           "redis-cli config set rdb-key-save-delay 0\n"
           f"{read_child(pid)}\n"
           "echo 1000 >/proc/$child/oom_score_adj; echo f >/proc/sysrq-trigger")
    wait(lambda: "OOM killer" in debian("journalctl -u cowbell-server"), "systemd to notice")
    wait(lambda: "Background saving failed" in debian("journalctl -u cowbell-server"), "the server")
    assert show(debian, "cowbell-server", "MainPID") == pid
    assert show(debian, "cowbell-server", "SubState") == "running"
    wait(lambda: "rdb_last_bgsave_status:ok" in debian("redis-cli info"), "the retry")


def test_failed_final_save_leaves_the_server_running(debian):
    snapshot = "/var/lib/cowbell/main/dump.rdb"
    debian(f"rm {snapshot}; mkdir {snapshot}; systemctl stop --no-block cowbell-server")
    wait(lambda: "Not stopping" in debian("journalctl -u cowbell-server"), "the failure")
    assert debian("redis-cli get acknowledged") == "yes"
    debian(f"rmdir {snapshot}")  # The server tries again by itself.
    wait(lambda: show(debian, "cowbell-server", "SubState") == "dead", "the stop")
    debian(f"test -s {snapshot}; systemctl start cowbell-server")


def test_slow_final_save_and_load_outlast_the_timeouts(debian):
    unit = "cowbell-server@slow"
    debian("printf '%s\\n' 'port 6380' 'bind 127.0.0.1' 'rdb-key-save-delay 200000' "
           "'key-load-delay 340000' | install -o cowbell -m 640 /dev/stdin "
           "/etc/cowbell/server/slow.conf")
    drop_in(debian, unit, "WatchdogSec=10", "TimeoutStartSec=22", "TimeoutStopSec=10", "Restart=no")
    debian(f"systemctl start {unit}; redis-cli -p 6380 mset $(seq 150)")
    for action, timeout in ("stop", 10), ("start", 22):
        assert int(debian(f"systemctl {action} {unit}; echo $SECONDS")) > timeout + 2
        assert show(debian, unit, "Result") == "success"
    assert debian("redis-cli -p 6380 dbsize; ls /var/lib/cowbell/slow") == "75\ndump.rdb"

    # The watchdog is live all the same.
    debian(f"systemctl kill --signal STOP {unit}")
    wait(lambda: show(debian, unit, "Result") == "watchdog", "the watchdog")


def test_persisted_tuning_survives_a_reboot_into_another_kernel(debian):
    assert debian(f"cat {THP}/enabled") == "[always] madvise never"
    start_large_redis(debian)
    configure_agent(debian, "tune-window-ms = 2000", target="redis://127.0.0.1:6390")
    wait(lambda: "thp-enabled" in debian("cowbell tune"), "the advice")
    print(debian("cowbell tune apply --persist thp-enabled"))
    configure_agent(debian)
    debian("redis-cli -e set before-the-reboot yes")
    debian.power_off()

    debian.boot("6.12")
    assert debian(f"cat {THP}/enabled") == "always [madvise] never"
    assert debian("redis-cli get before-the-reboot") == "yes"
    check_that_a_save_is_measured(debian)
    check_that_stalls_are_explained(debian)


def test_drop_in_lets_the_agent_collapse_a_heap(debian):
    start_large_redis(debian)
    debian("mkdir -p /etc/systemd/system/cowbell-agent.service.d\n"
           "ln -s /usr/share/cowbell/systemd/collapse.conf "
           "/etc/systemd/system/cowbell-agent.service.d/; systemctl daemon-reload")
    configure_agent(debian, 'tune = "apply"', 'tune-allow = "collapse"', "tune-window-ms = 2000",
                    target="redis://127.0.0.1:6390")
    assert identity(debian, "cowbell-agent") == ("cowbell-agent", set(CAPABILITIES))
    debian("systemd-analyze security --threshold=30 cowbell-agent.service")
    usage = f"grep AnonHugePages /proc/{show(debian, 'large-redis', 'MainPID')}/smaps_rollup"
    wait(lambda: int(debian(usage).split()[1]) > 200_000, "huge pages")
    debian("systemctl stop large-redis; cowbell tune undo thp-enabled")
    assert debian(f"cat {THP}/enabled") == "[always] madvise never"
    configure_agent(debian)


def test_upgrade_and_removal_keep_the_data(debian):
    pid = show(debian, "cowbell-server", "MainPID")
    debian("redis-cli -e set kept yes; dpkg --install /packages/cowbell-*.deb")
    assert show(debian, "cowbell-server", "MainPID") == pid
    assert show(debian, "cowbell-agent", "SubState") == "running"
    assert "appendonly yes" in debian("cat /etc/cowbell/server/main.conf")

    debian("dpkg --remove cowbell-server")
    assert debian.attempt("redis-cli ping")[0] != 0
    debian("dpkg --install /packages/cowbell-server_*.deb; systemctl start cowbell-server")
    assert debian("redis-cli get kept") == "yes"

    debian("dpkg --purge cowbell-server cowbell-agent cowbell-profiler")
    assert debian("find /etc/cowbell -type f") == "/etc/cowbell/server/slow.conf"
    assert debian("find /etc/systemd/system/multi-user.target.wants -name 'cowbell*'") == ""
    assert debian("ls /var/lib/cowbell/main").split() == ["appendonlydir", "dump.rdb"]
