"""Each guide's commands, taken from its text, in the situation that it describes.

With `pytest -s` each prints its transcript, from which a guide's output is copied.
"""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, build_folder, contents, wait_until
from harness.cgroup import Cgroup
from harness.peers import PEERS, flavour_of
from harness.sandbox import Sandbox
from harness.transcript import Transcript, first_line_missing, steps_of

pytestmark = [pytest.mark.slow, pytest.mark.probes]

GUIDES = ROOT / "docs/guides"


@pytest.fixture
def sandbox():
    with contextlib.closing(Sandbox()) as opened:
        yield opened


@pytest.fixture
def open_guide(sandbox, tmp_path):
    return lambda name, agent=None: Transcript(GUIDES / f"{name}.md", tmp_path, sandbox, agent)


def finish(guide, *sections):
    for section in sections:
        guide.play(section)
    assert guide.left == []


def test_every_guide_is_played_here():
    played = set(re.findall(r'open_guide\("([\w-]+)"', Path(__file__).read_text()))
    assert played == {path.stem for path in GUIDES.glob("*.md")} - {"kubernetes"}
    assert [name for name in played if "```sh" in (GUIDES / f"{name}.md").read_text()] == []


def test_a_transcript_may_differ_only_in_its_figures():
    shown = ["127.0.0.1:1 stalled for 1.2 s: fork", "…", "Copied 3 MB in … faults"]
    output = "127.0.0.1:1 stalled for 80 ms: fork\nmore\nCopied  1.5 GB in 7 slow faults"
    assert not first_line_missing(shown, output)
    assert first_line_missing(shown, output, exact=True) == shown[0]
    assert first_line_missing(shown, output.replace("fork", "disk")) == shown[0]
    assert first_line_missing(shown, output.replace(":1", ":2")) == shown[0]
    assert first_line_missing(shown[::-1], output) == shown[0]


def test_a_stack_in_a_transcript_may_branch_elsewhere():
    straight = "  ############   439 ms  call\n  ############   439 ms  keysCommand"
    branched = "  ############   439 ms  call\n  ###########    408 ms    + keysCommand"
    assert not first_line_missing(straight.splitlines(), branched)
    assert not first_line_missing(branched.splitlines(), straight)
    assert first_line_missing(["1) keys  + 1"], "1) keys  1", exact=True)
    assert first_line_missing(straight.splitlines(), branched.replace("keys", "scan"))


@pytest.mark.slow
@pytest.mark.probes
def test_the_readme_shows_what_its_first_command_prints():
    step = steps_of((ROOT / "README.md").read_text())[0]
    program, option = step.command.split()
    assert program == "scripts/run"
    assert option in subprocess.check_output([ROOT / program, "--help"], text=True)
    # At the usual 10 ms, an INFO that loses its CPU halfway would enter the slow log.
    output = subprocess.check_output(
        [sys.executable, ROOT / "scripts/launch.py", build_folder() / "bin", option,
         "--slowlog-log-slower-than", "100000"], text=True)
    print(output)
    shown = [re.sub(r"127\.0\.0\.1:\d+", "…", line) for line in step.shown]
    assert len(shown) > 10 and not first_line_missing(shown, output)
    assert "slow log has 0 entries" in output


@pytest.mark.probes
def test_redis_froze(open_guide, sandbox, start_redis):
    guide = open_guide("redis-froze")
    server = sandbox.start(start_redis, port=guide.ports[6379])
    server("DEBUG", "POPULATE", 1_000_000)
    finish(guide, "Start the agent", "Wait for a stall", "Look at one stall",
           "If it keeps happening")
    assert "keysCommand" in (guide.folder / "stall.svg").read_text()


@pytest.mark.probes
def test_next_save(open_guide, start_redis, start_agent):
    keys, size = 20_000, 4000
    with Cgroup("memory") as cgroup:
        # The child lasts until every value has been written over.
        server = start_redis(prefix=cgroup.prefix, rdb_key_save_delay=50)
        server("DEBUG", "POPULATE", keys, "key", size)
        agent = start_agent(server)
        guide = open_guide("next-save", agent)
        wait_until(lambda: "pid" in agent.api("targets")[0], "the agent to find the process")
        guide.play("Let the agent see one save")
        for first in range(0, keys, 200):
            server("EVAL", "for i = ARGV[1], ARGV[2] do "
                   "redis.call('SETRANGE', 'key:' .. i, 0, 'x') end", 0, first, first + 199)
        wait_until(lambda: agent.api("saves"), "the save")
        cgroup.limit_memory(cgroup.charged_bytes() + keys * size // 3)
        finish(guide, "Read the forecast", "Be told in time")


@pytest.mark.slow
@pytest.mark.probes
def test_eviction_storm(open_guide, start_cowbell, start_agent):
    server = start_cowbell(maxmemory_policy="allkeys-lru")
    server.shared.pipeline(("SET", f"session:{number}", "v" * 1000, "EX", 3600)
                           for number in range(10_000))
    server("CONFIG", "SET", "maxmemory", server.info()["used_memory"] + 500_000)
    server("ACL", "SETUSER", "importer", "on", "nopass", "~*", "+@all")
    agent = start_agent(server)
    wait_until(lambda: "activity" in agent.api("targets")[0], "the agent to see it at rest")
    importer = server.client()
    importer("HELLO", 2, "AUTH", "importer", "", "SETNAME", "importer")
    importer.pipeline(("SET", f"import:{number}", "v" * 1000) for number in range(8000))
    wait_until(lambda: [storm for storm in agent.api("storms") if not storm["ongoing"]], "its end")
    finish(open_guide("eviction-storm", agent), "Find who caused it",
           "See what fills the cache now", "Stop it", "Keep it from coming back")
    assert {key.partition(b":")[0] for key in server("KEYS", "*")} == {b"session"}


@pytest.mark.probes
@pytest.mark.parametrize("program", PEERS, ids=flavour_of)
def test_move(open_guide, start_server, start_redis, program):
    guide = open_guide("move")
    config = guide.path("/etc/redis") / "redis.conf"
    data = guide.path("/var/lib/redis")
    config.write_text(f"bind 127.0.0.1\ndir {data}\nrepl-diskless-sync-delay 0\n")
    old = start_server(program, config=config, port=guide.ports[6379], dir=data)
    old("DEBUG", "POPULATE", 1000)
    before = contents(old)
    for section in ("Check what would not carry over", "Start Cowbell as a replica",
                    "Change places"):
        guide.play(section)
    assert old.client().info()["role"] == "slave"
    wait_until(lambda: old.client().info()["master_link_status"] == "up")
    guide.play("Move back")
    assert old.client().info()["role"] == "master" and contents(old) == before

    sentinel_config = guide.folder / "sentinel.conf"
    sentinel_config.write_text(f"sentinel monitor cache 127.0.0.1 {old.port} 1\n")
    wait_until(lambda: "state=online" in str(old.client()("INFO", "replication")))
    sentinel = start_redis(config=sentinel_config, sentinel=[], port=guide.ports[26379],
                           enable_debug_command=None)
    # Or it would take ten seconds to learn of each change.
    sentinel("SENTINEL", "DEBUG", "INFO-PERIOD", 200)
    finish(guide, "Under Sentinel")
    assert int(sentinel("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache")[1]) == guide.ports[6380]


@pytest.mark.probes
@pytest.mark.parametrize("appendonly", ["no", "yes"])
def test_backup(open_guide, start_cowbell, appendonly):
    guide = open_guide("backup")
    server = start_cowbell(port=guide.ports[6379], dir=guide.path("/var/lib/cowbell/main"),
                           save="3600 1", appendonly=appendonly, repl_diskless_sync_delay=0)
    server("MSET", *(word for number in range(1000) for word in (f"key:{number}", number)))
    before = contents(server)
    guide.play("Take a backup")
    server("FLUSHALL")
    server("SET", "since", 1)
    guide.play("Restore it")
    assert contents(server) == before
    finish(guide, "Undo a restore")
    assert server("KEYS", "*") == [b"since"]


@pytest.mark.probes
def test_rotate_logs(open_guide, start_cowbell):
    guide = open_guide("rotate-logs")
    guide.path("/etc/logrotate.d")
    log = guide.path("/var/log/cowbell/main") / "server.log"
    start_cowbell(port=guide.ports[6379], logfile=log)
    finish(guide, "Log to a file", "Tell logrotate", "Try it")
    assert "Ready" in log.with_suffix(".log.1").read_text() and "Ready" not in log.read_text()
    assert "Background saving" in log.read_text()
