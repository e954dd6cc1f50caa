"""The tuner on real host-wide knobs, which only a guest may have changed."""

import json

import pytest

from guest.qemu import THP
from harness import wait_until

PORT, HTTP = 6390, 19190
KEYS = 80_000
REDIS = f"redis-server --port {PORT} --save '3600 1' --enable-debug-command yes --rdbcompression no"
# An emulated machine stalls of itself, which a trial would hold against the change.
AGENT = (f"cowbell-agent --target redis://127.0.0.1:{PORT} --listen 127.0.0.1:{HTTP} --probes off "
         "--tune-window-ms 1000 --stall-threshold-ms 20000 --heartbeat-ms 0")


class Site:
    """Stock Redis with 80 MB of data, an agent, and the operator's tool."""

    def __init__(self, guest, folder):
        self.guest, self.folder = guest, folder
        guest.run("mkdir -p /var/lib")

    def start_redis(self, cgroup="/sys/fs/cgroup", options=""):
        self.server = self.guest.spawn_in(cgroup, f"{REDIS} --dir {self.folder} {options}")
        self.redis = self.guest.client(PORT)
        wait_until(lambda: self.redis.reply("PING") == "PONG", timeout=180)
        if not self.redis("DBSIZE"):
            self.redis("DEBUG", "POPULATE", KEYS, "key", 1000)

    def start_agent(self, options="", wrapper=""):
        self.agent = self.guest.spawn(
            f"{wrapper} {AGENT} --state-dir {self.folder}/state {options}")
        self.guest.wait_for_port(HTTP)

    def report(self):
        return self.guest.get_json(HTTP, "/api/v1/tune")

    def advice(self, knob):
        return wait_until(lambda: [piece for piece in self.report()["advice"]
                                   if piece["knob"] == knob], f"advice on {knob}")[0]

    def tune(self, words):
        return self.guest.run(f"cowbell tune {words} --agent 127.0.0.1:{HTTP}")

    def undo(self):
        return self.tune(f"undo --state-dir {self.folder}/state")

    def rebuilds(self):
        return sum((server["collapse"] or {}).get("rebuilds", 0)
                   for server in self.report()["servers"])

    def heap(self, field):
        return self.figure(f"/proc/{self.server.pid}/smaps_rollup", field + ":")

    def figure(self, path, name):
        return int(self.guest.run(f"awk '$1 == \"{name}\" {{ print $2 }}' {path}"))

    def charged(self, cgroup):
        """All that the cgroup is charged for, but the page cache of the saved file."""
        return (int(self.guest.read(f"{cgroup}/memory.current"))
                - self.figure(f"{cgroup}/memory.stat", "file"))

    def overwrite(self, step):
        script = "for i = 0, ARGV[1] - 1, ARGV[2] do redis.call('SETRANGE', 'key:'..i, 0, 'x') end"
        self.redis("EVAL", script, 0, KEYS, step)

    def save_under_writes(self):
        """The first writes split every huge page, and the later ones outlast the child."""
        self.redis("BGSAVE")
        self.overwrite(200)
        while self.redis.info("persistence")["rdb_bgsave_in_progress"]:
            self.overwrite(50)
        self.overwrite(8)


@pytest.fixture
def site(guest, folder):
    yield Site(guest, folder)
    guest.run("rm -rf /var/lib/cowbell-tune /etc/sysctl.d /etc/tmpfiles.d")


def test_following_the_advice_leads_from_thp_always_to_a_collapsed_heap(guest, site):
    guest.set(f"{THP}/enabled", "always")
    with guest.cgroup("tuned") as cgroup:
        site.start_redis(cgroup)
        site.start_agent("--tune apply --tune-allow collapse")
        assert "opted out" in site.advice("collapse")["obstacle"]
        assert site.advice("thp-enabled")["proposed"] == "madvise"

        assert "Kept thp-enabled always -> madvise" in site.tune("apply thp-enabled --persist")
        assert "[madvise]" in guest.read(f"{THP}/enabled")
        assert guest.run("tail -1 /etc/tmpfiles.d/*") == f"w {THP}/enabled - - - - madvise"
        assert site.rebuilds() == 0

        guest.run(site.advice("restart")["command"])
        site.server.read_to_end()
        site.start_redis(cgroup)
        wait_until(lambda: site.rebuilds() == 1, "the first pass")
        before = site.charged(cgroup)
        for save in range(1, 4):
            site.save_under_writes()
            wait_until(lambda: site.rebuilds() > save, "a rebuild")
            site.overwrite(8)
            huge, ratio = site.heap("AnonHugePages") / site.heap("Anonymous"), \
                site.charged(cgroup) / before
            print(f"after save {save}: {huge:.0%} huge, memory {ratio:.3f} times")
            assert huge > 0.75 and ratio < 1.1

        undone = site.undo()
        assert "Undid collapse" in undone and "Undid thp-enabled" in undone
        assert "[always]" in guest.read(f"{THP}/enabled")
        assert guest.run("ls /etc/tmpfiles.d") == ""

        # Nothing rebuilds the heap now, so it must not be on huge pages.
        guest.write(f"{THP}/enabled", "madvise")
        wait_until(lambda: site.report()["servers"][0]["collapse"] is None)
        site.save_under_writes()
        print(f"after the undo: memory {site.charged(cgroup) / before:.3f} times")
        assert site.charged(cgroup) < 1.1 * before


def test_no_way_of_ending_the_collapse_leaves_memory_that_rss_hides(guest, site):
    def collapse():
        site.start_agent("--tune apply --tune-allow collapse")
        wait_until(lambda: site.rebuilds() == 1, "the first pass")
        assert site.heap("AnonHugePages") > 0.75 * site.heap("Anonymous")

    def hidden_after_a_save():
        site.save_under_writes()
        return site.charged(cgroup) / (1024 * site.heap("Anonymous")) - 1

    guest.set(f"{THP}/enabled", "madvise")
    with guest.cgroup("ended") as cgroup:
        site.start_redis(cgroup)
        collapse()
        site.redis("BGSAVE")
        site.overwrite(200)
        site.agent.kill("TERM")
        wait_until(lambda: not site.redis.info("persistence")["rdb_bgsave_in_progress"])
        assert hidden_after_a_save() < 0.1

        # A killed agent can do nothing, which shows what the others must prevent.
        collapse()
        site.agent.kill()
        assert hidden_after_a_save() > 0.2
        assert "Undid collapse" in site.undo()
        assert hidden_after_a_save() < 0.1

        collapse()
        site.agent.kill()
        site.start_agent()
        wait_until(lambda: "lapsed" in [each["state"] for each in site.report()["changes"]])
        assert site.heap("AnonHugePages") == 0


def test_other_host_knobs_are_applied_and_undone(guest, site):
    shared, overcommit = f"{THP}/khugepaged/max_ptes_shared", "/proc/sys/vm/overcommit_memory"
    guest.set(f"{THP}/enabled", "always")
    guest.set(shared, 511)
    site.start_redis(options="--disable-thp no")
    read_only = "unshare -m sh -c 'mount -o remount,bind,ro /sys; exec \"$@\"' -"
    site.start_agent("--tune apply --tune-allow max-ptes-shared", wrapper=read_only)
    assert "Read-only file system" in site.advice("max-ptes-shared")["obstacle"]

    tool = guest.spawn(f"cowbell tune apply max-ptes-shared --agent 127.0.0.1:{HTTP}")
    while not tool.read_line().startswith("Set max-ptes-shared 511 -> 256"):
        pass
    tool.kill()
    assert guest.read(shared) == "256"
    site.undo()
    assert guest.read(shared) == "511"

    # Leaves room for the shell and the tool, but not for a second copy of the server.
    committed = site.figure("/proc/meminfo", "Committed_AS:")
    guest.set("/proc/sys/vm/admin_reserve_kbytes", 0)
    guest.set("/proc/sys/vm/user_reserve_kbytes", 0)
    guest.set("/proc/sys/vm/overcommit_ratio", 50)
    guest.write("/proc/sys/vm/overcommit_kbytes", committed + site.heap("Anonymous") // 2)
    guest.set(overcommit, 2)
    assert site.advice("overcommit-memory")["proposed"] == "1"
    site.tune("apply overcommit-memory --persist")
    assert site.redis("BGSAVE")
    guest.write(overcommit, 0)
    guest.run("sysctl -p /etc/sysctl.d/*")
    assert guest.read(overcommit) == "1"
    site.undo()
    assert guest.read(overcommit) == "2"
    guest.restore_settings()


def test_undo_brings_back_a_dirty_ratio_that_bytes_had_cleared(guest, site):
    """An emulated disk cannot be made to stall on cue, so the journal is written for it."""
    stem = "/proc/sys/vm/dirty_background_"
    guest.set(stem + "ratio", 7)
    guest.write(stem + "bytes", 64 << 20)
    assert guest.read(stem + "ratio") == "0"
    change = {"id": 1, "knob": "dirty-background", "target": "", "instance": "", "from": "7%",
              "to": str(64 << 20), "evidence": "", "state": "kept", "outcome": "",
              "persisted": False, "began_unix_ms": 1, "updated_unix_ms": 1}
    guest.run("mkdir /var/lib/cowbell-tune")
    guest.write("/var/lib/cowbell-tune/tuning.json",
                json.dumps({"version": 1, "changes": [change]}))
    site.undo()
    assert (guest.read(stem + "ratio"), guest.read(stem + "bytes")) == ("7", "0")
