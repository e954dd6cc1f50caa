"""Stalls that need a host's settings changed, with the agent's probes on the function tier."""

import pytest

from harness import wait_until

PORT, HTTP = 6392, 19192
MEGABYTES = 48


def stalls(guest, cause):
    return [stall for stall in guest.get_json(HTTP, "/api/v1/stalls")["stalls"]
            if stall["cause"] == cause]


@pytest.fixture
def watched(guest, folder):
    """Redis with one large key, and its cgroup."""
    with guest.cgroup("stalled") as cgroup:
        guest.spawn_in(cgroup, f"redis-server --port {PORT} --dir {folder} --save '' "
                               "--slowlog-log-slower-than -1")
        redis = guest.client(PORT)
        redis("SETRANGE", "large", MEGABYTES << 20, "x")
        # An emulated machine stalls of itself for longer than the default.
        guest.spawn(f"cowbell-agent --target redis://127.0.0.1:{PORT} --listen 127.0.0.1:{HTTP} "
                    "--stall-threshold-ms 200 --heartbeat-ms 500 --tune off")
        guest.wait_for_port(HTTP)
        wait_until(lambda: guest.get_json(HTTP, "/api/v1/history")["history"], "a second poll")
        yield redis, cgroup


def test_swap(guest, folder, watched):
    redis, cgroup = watched
    guest.run(f"cd {folder}; fallocate -l {2 * MEGABYTES}M swap; mkswap swap; swapon swap")
    try:
        guest.write(f"{cgroup}/memory.high", "8M")
        guest.write(f"{cgroup}/memory.high", "max")
        assert int(guest.read(f"{cgroup}/memory.swap.current")) > MEGABYTES << 19
        redis("BITPOS", "large", 1)
        # The agent's own INFO has to come back from swap too.
        stall, *_ = wait_until(lambda: [it for it in stalls(guest, "swap")
                                        if it.get("command") == "BITPOS"], "the stall", timeout=120)
    finally:
        guest.run(f"swapoff {folder}/swap")
    print(stall["evidence"], stall["split_seconds"])
    assert "back from swap" in stall["evidence"]


def test_memory_high(guest, watched):
    redis, cgroup = watched
    guest.write(f"{cgroup}/memory.high", int(guest.read(f"{cgroup}/memory.current")) + (1 << 20))
    redis.send("SETRANGE", "another", 16 << 20, "x")
    wait_until(lambda: guest.get_json(HTTP, "/api/v1/targets")["targets"][0].get(
        "ongoing_stall", {}).get("duration_seconds", 0) > 3, "the cgroup to hold it back")
    guest.write(f"{cgroup}/memory.high", "max")
    redis.read()
    stall = max(wait_until(lambda: stalls(guest, "reclaim"), "the stall", timeout=120),
                key=lambda it: it["duration_seconds"])
    print(stall["evidence"], stall["split_seconds"])
    assert stall["split_seconds"]["blocked"] > 1
