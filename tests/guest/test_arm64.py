"""The arm64 packages. Only `scripts/package-arm64 --test` runs these."""

import pytest

from guest.image import SYSROOT, output_of
from guest.test_tiers import ON_FIRST_CPU, SERVICE, mechanisms_of
from harness import binary, build_folder, contents, redis_binary, wait_until
from harness.peers import REDIS_8, peer
from harness.random_commands import random_writes
from harness.replication import assert_in_step
from probes.rig import Watched, Watcher
from probes.truth import Truth

PORT, HTTP = 6379, 19121
PARANOID = "/proc/sys/kernel/perf_event_paranoid"
# fentry came to arm64 with Linux 6.4.
MECHANISMS = {"6.1": "kprobe", "6.12": "fentry"}


class GuestServer:
    """As much of a Server as the harness's comparisons need."""

    def __init__(self, guest, program, port, options=""):
        self.guest, self.program, self.port = guest, program, port
        self.process = guest.spawn(f"{program.name} --port {port} --save '' --loglevel warning "
                                   f"--enable-debug-command yes {options}")
        self.shared = self.client()
        self.info = self.shared.info
        wait_until(lambda: not self.info("persistence")["loading"])

    def client(self):
        return self.guest.client(self.port)


def test_each_package_is_for_arm64_and_names_the_libraries_that_it_needs():
    depends = ""
    for name in ("server", "agent", "profiler"):
        package, = build_folder().glob(f"packages/cowbell-{name}_*.deb")
        assert output_of("dpkg-deb", "--field", package, "Architecture") == "arm64\n"
        depends += output_of("dpkg-deb", "--field", package, "Depends")
    assert str(SYSROOT) not in output_of("readelf", "--dynamic", binary())
    for library in ("libc6", "libstdc++6", "libssl3", "libisal2", "libbpf1", "libbpfcc"):
        assert f" {library}" in depends


def test_random_writes_reach_a_redis_replica_and_outlast_a_restart(guest, folder):
    options = f"--dir {folder} --appendonly yes --io-threads 2 --repl-diskless-sync-delay 0"
    primary = GuestServer(guest, binary(), PORT, options)
    primary.shared.pipeline(random_writes(1, 3000))
    primary.shared("BGREWRITEAOF")
    replica = GuestServer(guest, redis_binary(), PORT + 1,
                          f"--dir {folder} --dbfilename replica.rdb --replicaof 127.0.0.1 {PORT} "
                          "--ignore-warnings ARM64-COW-BUG")
    assert_in_step(replica, primary)
    primary.shared.pipeline(random_writes(2, 3000))
    assert_in_step(replica, primary)
    before = contents(primary)
    primary.process.kill()
    assert contents(GuestServer(guest, binary(), PORT, options)) == before


def test_hashes_checksums_and_rounding_are_those_of_redis_on_x86(guest, folder, start_server):
    reference = start_server(peer(REDIS_8))
    text = bytes(range(256)) * 40
    commands = [
        ("SET", "text", text), ("BITCOUNT", "text"), ("BITPOS", "text", 1, 128),
        ("PFADD", "seen", *(text[start:start + 1 + start // 256] for start in range(5000))),
        ("PFCOUNT", "seen"), ("GET", "seen"),
        ("ZADD", "order", 0, b"\xff", 0, b"a", 0, b"\x80"), ("ZRANGE", "order", 0, -1),
        ("ZINCRBY", "order", "0.1", "a"), ("ZUNION", 2, "order", "order", "WEIGHTS", "0.3", "0.7"),
        ("GEOADD", "map", 13.36, 38.11, "a", -15.08, 37.5, "b"), ("GEODIST", "map", "a", "b"),
        ("GEOHASH", "map", "a", "b"), ("EVAL", "return cjson.encode({bit.bxor(-1, 5), 0.5})", 0)]
    server = GuestServer(guest, binary(), PORT, f"--dir {folder}")
    assert server.shared.pipeline(commands) == reference.shared.pipeline(commands)
    server.shared("RESTORE", "copy", 0, reference("DUMP", "text"))
    assert server.shared("GET", "copy") == text


@pytest.mark.usefixtures("guest")
class TestProbes(Truth):
    # Emulation slows the rest of a fork far more than it slows the copying of descriptors.
    DESCRIPTORS = 200_000

    @pytest.fixture(scope="class")
    def watcher(self, machine):
        started = Watcher(machine, "auto 64 1000000", ON_FIRST_CPU)
        assert mechanisms_of(started) == {MECHANISMS[machine.version]}, started.obstacles
        assert "none" not in started.mechanisms.values(), started.obstacles
        yield started
        started.process.kill()


def test_what_the_units_capabilities_attach(guest):
    assert guest.read(PARANOID) == "3"
    if guest.version == "6.1":
        watcher = Watcher(guest, "auto", SERVICE)
        assert {probe for probe, how in watcher.mechanisms.items() if how == "none"} == {
            "cow", "cow_time", "thp_split"}
        assert "perf_event_paranoid" in watcher.obstacles["cow"]
        subject = Watched(guest, watcher)
        subject.fork()
        assert subject.figures()["fork"]["count"] == 1
        watcher.process.kill()
        guest.set(PARANOID, 2)
    watcher = Watcher(guest, "auto", SERVICE)
    assert "none" not in watcher.mechanisms.values(), watcher.obstacles


def test_the_agent_finds_a_server_and_explains_its_save_and_its_stall(guest, folder):
    def records(kind):
        return guest.get_json(HTTP, f"/api/v1/{kind}")[kind]

    server = GuestServer(guest, binary(), PORT, f"--dir {folder} --slowlog-log-slower-than -1")
    guest.spawn("cowbell-agent --discover --stall-threshold-ms 500")
    guest.wait_for_port(HTTP)
    wait_until(lambda: [target["state"] for target in records("targets")] == ["up"])
    server.shared("BGSAVE")
    save, = wait_until(lambda: records("saves"), "the save")
    assert save["probed"] and save["fork_seconds"] > 0 and save["outcome"] == "ok"
    server.shared("DEBUG", "SLEEP", 2)
    stall = wait_until(lambda: next((it for it in records("stalls")
                                     if it["split_seconds"]["blocked"] > 1.5), None), timeout=240)
    frames = max(stall["stacks"], key=lambda stack: stack["seconds"])["frames"]
    print(frames)
    # Only unwinding leads from the call, through the stripped server, back to the C library.
    assert "__libc_start_main" in frames[:3] and "clock_nanosleep" in frames
