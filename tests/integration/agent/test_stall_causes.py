"""Each stall of stall_scenes.py gets its cause and its length, from an agent with its defaults.

By default a scene plays on Redis and on Cowbell, one of them with the slow log off. With
COWBELL_ALL_STALLS=1 it plays on both and on each of COWBELL_PEERS, with the slow log on and off.
"""

import os
import time

import pytest

from agent_steps import await_fresh_poll
from harness import binary, redis_binary, wait_until
from harness.bystander import Bystander
from harness.persistence import NEWER_PEERS
from stall_scenes import HOLD, SCENES

pytestmark = [pytest.mark.slow, pytest.mark.probes]

THRESHOLD = 0.01  # Seconds; the agent's default.


def cases():
    programs = {"redis": redis_binary(), "cowbell": binary()}
    everything = os.environ.get("COWBELL_ALL_STALLS")
    if everything:
        programs |= {f"peer-{peer.name}": peer for peer in NEWER_PEERS}
    for number, (name, scene) in enumerate(SCENES.items()):
        for turn, (label, program) in enumerate(programs.items(), number):
            for slow_log in (True, False) if everything else (turn % 2 == 1,):
                if label != scene.spares:
                    yield pytest.param(scene, program, slow_log,
                                       id=f"{name}-{label}-{'slowlog' if slow_log else 'nolog'}")


class Stage:
    """What a scene may use, and what it may change."""

    def __init__(self, start_server, program, slow_log, folder):
        self.start_peer = lambda **directives: start_server(
            program, slowlog_log_slower_than=None if slow_log else -1, **directives)
        self.is_cowbell = program == binary()
        # So many keys or members take several times the threshold to visit or to free.
        self.many = 2_000_000 if self.is_cowbell else 400_000
        self.folder = folder
        self.question = ("PING",)
        self.once_watched = lambda: None
        # Of other stalls, that may lie next to the scene's own.
        self.neighbouring_causes = {"cpu_wait"}

    def start(self, **directives):
        self.server = self.start_peer(**directives)
        self.port = self.server.port
        return self.server

    def start_on_base_pages(self, **directives):
        return self.start(huge_pages="no" if self.is_cowbell else None, **directives)

    def start_agent(self, start_agent):
        if self.port == self.server.port:
            return start_agent(self.server)
        (self.folder / "pid").write_text(str(self.server.pid))
        (self.folder / "agent.toml").write_text(
            f'[[target]]\nurl = "redis://127.0.0.1:{self.port}"\npid-file = "{self.folder}/pid"\n')
        return start_agent(config=self.folder / "agent.toml")


def span_of(stall):
    began = stall["started_unix_ms"] / 1000
    return began, began + stall["duration_seconds"]


def overlap(one, other):
    return max(0, min(one[1], other[1]) - max(one[0], other[0]))


def waited_for_a_cpu(stall):
    split = stall.get("split_seconds", {})
    return split.get("cpu_wait", 0) + split.get("steal", 0)


def throttled_once_more(one, other):
    """A turn that ends with the quota spent leaves the next to wait, though it has little to do."""
    return one["cause"] == other["cause"] == "cpu_throttling" and any(
        it["duration_seconds"] - waited_for_a_cpu(it) < THRESHOLD for it in (one, other))


def stalls_during(agent, server, action):
    """All that overlap it. Stalls are recorded in order, so one more marks the end of the list."""
    began = time.time()
    action()
    ended = time.time()
    await_fresh_poll(agent)
    marked = time.time()
    server.client()("DEBUG", "SLEEP", 0.02)
    stalls = wait_until(lambda: (found := agent.api("stalls")) and any(
        span_of(stall)[1] > marked + 0.015 for stall in found) and found, "the last stall")
    return [stall for stall in stalls if overlap(span_of(stall), (began, ended))]


@pytest.mark.parametrize("scene, program, slow_log", cases())
def test_cause_and_length(scene, program, slow_log, start_server, start_agent, tmp_path):
    stage = Stage(start_server, program, slow_log, tmp_path)
    with scene.play(stage) as action:
        agent = stage.start_agent(start_agent)
        await_fresh_poll(agent)
        stage.once_watched()
        with Bystander(stage.port, stage.question) as bystander:
            stage.bystander = bystander
            stalls = stalls_during(agent, stage.server, action)
    print([(it["started_unix_ms"], it["duration_seconds"], it["evidence"]) for it in stalls])
    assert stalls

    # On a busy host the server also waits for a CPU, before, during and after the scene's stall.
    lost_the_cpu = scene.cause in ("cpu_wait", "cpu_throttling")
    prelude = stage.neighbouring_causes - {"cpu_wait"}
    stall = max((it for it in stalls if it["cause"] not in prelude),
                key=lambda it: it["duration_seconds"] - (not lost_the_cpu) * waited_for_a_cpu(it))
    wait = max(bystander.waits, key=lambda it: overlap((it.earliest, it.answered), span_of(stall)))
    print(f"{stall['duration_seconds']:.4f} s; a client waited {wait.answered - wait.asked:.4f} s")
    print(stall)
    assert stall["cause"] == scene.cause
    for field, text in scene.fields.items():
        assert text in stall.get(field, "")
    assert scene.cause == "network" or not any(
        overlap(span_of(it), span_of(stall)) > HOLD / 2
        for it in stalls if it["cause"] == "network")
    assert sum(stall["split_seconds"].values()) == pytest.approx(stall["duration_seconds"])

    def tolerance(seconds):
        return max(0.2 * seconds, 0.008)

    at_most, at_least = wait.answered - wait.earliest, wait.answered - wait.asked
    after_the_reply = min(waited_for_a_cpu(stall), max(0, span_of(stall)[1] - wait.answered))
    before_the_reply = min(waited_for_a_cpu(stall), max(0, wait.earliest - span_of(stall)[0]))
    while_it_waited = stall["duration_seconds"] - after_the_reply - before_the_reply
    assert while_it_waited <= at_most + tolerance(at_most)
    others = [it for it in agent.api("stalls") if it["id"] != stall["id"]]
    neighbours = sum(overlap(span_of(it), (wait.asked, wait.answered)) for it in others
                     if it["cause"] in stage.neighbouring_causes or throttled_once_more(it, stall))
    assert stall["duration_seconds"] + neighbours >= at_least - tolerance(at_least)
