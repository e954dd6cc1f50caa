"""The whole agent on stock Redis, on kernels whose THP mode is `always`."""

import json

import pytest

from guest.qemu import THP
from harness import wait_until
from harness.agent import Metrics

PORT, HTTP = 6391, 19191
HUGE_PAGE = 2 << 20
HUGE_PAGES = 32


def test_thp_always_is_detected_and_its_amplification_measured(guest, folder):
    def metrics():
        return Metrics(guest.get(HTTP, "/metrics"))

    def save(number, until):
        """The child sleeps after its first key, and so lives until it is killed."""
        redis("BGSAVE")
        redis.pipeline(("SETRANGE", "large", page * HUGE_PAGE, "y") for page in range(HUGE_PAGES))
        wait_until(until)
        guest.run(f"kill -KILL {guest.children_of(server)}")
        wait_until(lambda: len(guest.get_json(HTTP, "/api/v1/saves")["saves"]) == number)
        wait_until(lambda: not redis.info("persistence")["rdb_bgsave_in_progress"])
        return metrics()("cowbell_thp_amplification_ratio")

    guest.set(f"{THP}/khugepaged/scan_sleep_millisecs", 3_600_000)
    server = guest.spawn(f"redis-server --port {PORT} --dir {folder} --save '' --disable-thp no "
                         "--rdb-key-save-delay 1000000000")
    redis = guest.client(PORT)
    redis("SETRANGE", "large", HUGE_PAGES * HUGE_PAGE, "x")
    redis.pipeline(("SETRANGE", "large", page * HUGE_PAGE, "x") for page in range(HUGE_PAGES))
    guest.spawn(f"cowbell-agent --target redis://127.0.0.1:{PORT} --listen 127.0.0.1:{HTTP} "
                "--heartbeat-ms 0")
    guest.wait_for_port(HTTP)
    wait_until(lambda: metrics()("cowbell_thp_verdict", verdict="always") == 1, "the verdict")
    scrape = metrics()
    assert scrape("cowbell_thp_mode", mode="always") == 1
    assert scrape("cowbell_thp_harmful") == 0
    assert scrape("cowbell_probe_attached", probe="cow", mechanism="fentry") == 1
    findings = guest.get_json(HTTP, "/api/v1/findings")["findings"]
    assert [it["severity"] for it in findings if it["check"] == "thp_mode"] == ["warning"]

    by_default = save(1, until=lambda: metrics()("cowbell_thp_splits_total") >= HUGE_PAGES - 2)
    assert by_default == pytest.approx(1, abs=0.05)

    guest.set(f"{THP}/khugepaged/max_ptes_shared", 511)
    guest.set(f"{THP}/khugepaged/pages_to_scan", 65536)
    guest.write(f"{THP}/khugepaged/scan_sleep_millisecs", 20)
    wait_until(lambda: metrics()("cowbell_thp_harmful") == 1, "the new verdict")
    amplified = save(2, until=lambda: metrics()("cowbell_thp_collapse_copied_bytes_total")
                     >= (HUGE_PAGES - 2) * HUGE_PAGE)
    print(f"amplification {by_default} by default, then {amplified:.0f}")
    # Redis also copies pages outside the value, which dilute the 512 of test_tiers.py.
    assert amplified > 20

    check_profile(guest, folder, redis, server)


def check_profile(guest, folder, redis, server):
    """On these kernels the profiler finds copies through fentry."""
    guest.write(f"{THP}/khugepaged/scan_sleep_millisecs", 3_600_000)
    profiler = guest.spawn(f"cowbell profile --json --agent 127.0.0.1:{HTTP} --output {folder}/cow")
    assert profiler.read_line().startswith("Sampling")
    redis("BGSAVE")
    redis.pipeline(("SETRANGE", "large", page * 4096, "z") for page in range(300))
    guest.run(f"kill -KILL {guest.children_of(server)}")
    assert json.loads(profiler.read_to_end())["mechanism"] == "fentry"
    stacks = [line.rsplit(" ", 1) for line in guest.read(f"{folder}/cow.folded").splitlines()]
    faults = sum(int(count) for stack, count in stacks if "setrangeCommand" in stack)
    assert faults == pytest.approx(300, rel=0.35)
