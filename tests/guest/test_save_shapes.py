"""Saves of every shape, against what a real cgroup is charged and against its limit."""

import contextlib
import os
import shlex

import pytest

from bench.shapes import SHAPES
from harness import wait_until

PORT, AGENT_PORT = 6393, 9393
MB = 1 << 20
SCALE = float(os.environ.get("COWBELL_GUEST_SHAPE_SCALE", 0.2))
MOST_ITEMS = int(500_000 * SCALE)  # Each takes long to emulate.
# All eight take a quarter of an hour on each kernel.
CHOSEN = [shape for shape in SHAPES if shape.reloads or os.environ.get("COWBELL_ALL_SHAPES")]
EACH_SHAPE = pytest.mark.parametrize("shape", CHOSEN, ids=lambda shape: shape.name)


class Filled:
    """A server in a cgroup of its own, holding one shape."""

    def __init__(self, guest, cgroup, program, folder, shape):
        self.guest, self.cgroup, self.shape = guest, cgroup, shape
        self.process = guest.spawn_in(
            cgroup, f"{program} --port {PORT} --dir {folder} --save '' --rdbcompression no")
        self.client = guest.client(PORT)
        self.items = min(int(shape.items * SCALE), MOST_ITEMS)
        self.seed = 0
        self.load([shape.prepare], shape.fill_options(self.items))

    def load(self, commands, options):
        self.seed += 1
        words = [word for command in commands for word in ("--command", command)]
        for name, value in {"port": PORT, "seed": self.seed, **options}.items():
            words += ["--" + name.replace("_", "-"), str(value)]
        # It stops when its input ends, so it is given one that does not.
        self.guest.run("[ -p /tmp/silence ] || mkfifo /tmp/silence; "
                       f"cowbell-load {shlex.join(words)} <>/tmp/silence")

    def write(self, share):
        if self.shape.reloads:
            self.client("FLUSHDB")
        requests = {} if self.shape.reloads else {"requests": int(max(self.items, 10_000) * share)}
        self.load(self.shape.writes, {**self.shape.write_options(self.items), **requests})

    def charged(self):
        """All but cached files, and what the kernel keeps of them."""
        figures = self.guest.run(f"cd {self.cgroup}; cat memory.current memory.stat")
        current, *words = figures.split()
        stat = dict(zip(words[::2], map(int, words[1::2])))
        return int(current) - stat["file"] - stat["slab_reclaimable"]

    def signal_child(self, name, first=""):
        self.guest.run(f"{first} kill -{name} {self.guest.children_of(self.process)}")

    def start_stopped_save(self):
        """So that each save meets the same writes, however fast the emulation is. Returns the
        charge at the fork, which is read with the server stopped, since it may be compacting."""
        keys = self.client("DBSIZE")
        self.client("CONFIG", "SET", "rdb-key-save-delay", 10**6 // keys if keys < 1000 else -50)
        self.guest.run(f"kill -STOP {self.process.pid}")
        self.client.send("BGSAVE")
        before = self.charged()
        self.signal_child("STOP", first=(
            f"kill -CONT {self.process.pid}; "
            f'while [ -z "{self.guest.children_of(self.process)}" ]; do :; done;'))
        self.client.read()
        return before

    def await_end(self):
        wait_until(lambda: not self.client.info("persistence")["rdb_bgsave_in_progress"],
                   "the save to end", timeout=200)
        return self.client.info("persistence")


@contextlib.contextmanager
def filled(guest, program, folder, shape):
    with guest.cgroup("shape") as cgroup:
        yield Filled(guest, cgroup, program, folder, shape)


@EACH_SHAPE
@pytest.mark.parametrize("program", ["cowbell-server", "redis-server"])
def test_the_record_and_the_forecast_agree_with_the_cgroup(guest, folder, program, shape):
    def target():
        return guest.get_json(AGENT_PORT, "/api/v1/targets")["targets"][0]

    def saves():
        return guest.get_json(AGENT_PORT, "/api/v1/saves")["saves"]

    def running_figure():
        return (target().get("running_save") or {}).get("extra_memory_bytes", -MB * 100)

    with filled(guest, program, folder, shape) as server:
        probes = "auto" if shape is CHOSEN[0] else "off"  # They are slow to load here.
        guest.spawn(f"cowbell-agent --target redis://127.0.0.1:{PORT} --state-dir {folder}/agent "
                    f"--listen 127.0.0.1:{AGENT_PORT} --tune off --probes {probes}")
        guest.wait_for_port(AGENT_PORT)
        wait_until(lambda: target().get("pid"), "the agent to find the server")
        for number in 1, 2, 3:
            if shape.pauses:
                wait_until(lambda: not server.client.info("memory").get("huge_pages_rebuilding"))
            forecast = target()["forecast"].get("extra_memory_bytes")
            before = server.start_stopped_save()
            server.write(0.4)
            real = server.charged() - before
            wait_until(lambda: running_figure() > min(real * 0.85, real - 8 * MB), "a reading")
            server.signal_child("CONT")
            assert server.await_end()["rdb_last_bgsave_status"] == "ok"
            wait_until(lambda: len(saves()) == number, "the save's record")
            reported = saves()[-1]["extra_memory_bytes"]
            print(f"save {number}: {real / MB:.1f} MB, reported {reported / MB:.1f}, "
                  f"forecast {(forecast or 0) / MB:.1f}")
            assert reported == pytest.approx(real, rel=0.15, abs=8 * MB)
        # The heap grows by two megabytes at a time, in each of its two zones.
        assert forecast == pytest.approx(real, rel=0.25, abs=4 * MB)


@EACH_SHAPE
def test_a_limit_of_one_and_a_half_times_the_data_kills_nothing(guest, folder, shape):
    with filled(guest, "cowbell-server", folder, shape) as server:
        guest.write(f"{server.cgroup}/memory.max", server.charged() * 3 // 2)
        server.client("CONFIG", "SET", "stop-writes-on-bgsave-error", "no")
        for kills_together in 0, 1:
            guest.write(f"{server.cgroup}/memory.oom.group", kills_together)
            # One child that holds on to everything, and then one that works.
            for delay in 600_000_000, 0:
                server.client("CONFIG", "SET", "rdb-key-save-delay", delay)
                server.client("BGSAVE")
                server.write(1.2 if delay else 0.4)
                guest.run(f"kill -KILL {guest.children_of(server.process)}" if delay else "true",
                          check=False)
                abandoned = server.await_end()["saves_abandoned"]
        print(f"{abandoned} saves abandoned")
        assert "oom_kill 0" in guest.read(f"{server.cgroup}/memory.events")
