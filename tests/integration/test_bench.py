"""The benchmark's instruments and bookkeeping. No speed is asserted here."""

import json
import os
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest

from bench.load import GET, SET, Load, MeasurementFailed, drive, fill, prober
from bench.rows import Row, figure, ratio
from harness import ROOT, build_folder


def bench(*words):
    environment = {**os.environ, "COWBELL_BUILD": str(build_folder()), "COWBELL_PEERS": ""}
    return subprocess.run([ROOT / "scripts/bench", *map(str, words)], env=environment,
                          capture_output=True, text=True)


def test_the_generator_counts_what_the_server_counts(reference):
    # Batches and replies are far larger than a socket's buffer.
    assert fill(reference, 300, value_bytes=100_000).requests == 300
    assert len(reference("GET", "key:000000000299")) == 100_000
    reference("CONFIG", "RESETSTAT")
    lap = drive(reference, GET, keys=600, requests=1001, connections=3, pipeline=7)
    info = reference.info("all")
    assert (lap.requests, lap.misses) == (info["cmdstat_get"]["calls"], info["keyspace_misses"])
    assert 400 < lap.misses < 600
    lap = drive(reference, "MGET key:{key} key:{key}", keys=600, requests=50, pipeline=8)
    assert (lap.requests, lap.misses) == (50, 0)


def test_a_miss_is_refilled(reference):
    lap = drive(reference, GET, on_miss=SET, order="sequential", keys=100, requests=1000)
    assert (lap.misses, reference("DBSIZE")) == (100, 100)


def test_zipf_gives_each_rank_its_share(reference):
    drive(reference, "INCR {key}", order="zipf", keys=100, requests=100_000, pipeline=100)
    counts = sorted(map(int, reference("MGET", *reference("KEYS", "*"))), reverse=True)
    weights = [rank ** -0.9 for rank in range(1, 101)]
    assert counts[:5] == pytest.approx([1e5 * w / sum(weights) for w in weights[:5]], rel=0.05)


def test_a_paced_load_never_runs_ahead(reference):
    assert drive(reference, GET, rate=10_000, requests=2000, pipeline=64).seconds >= 0.2


def test_a_stopped_server_shows_as_a_wait(reference):
    with prober(reference) as client:
        os.kill(reference.pid, signal.SIGSTOP)
        time.sleep(0.5)
        os.kill(reference.pid, signal.SIGCONT)
        assert client.stop().longest_wait_ms > 250


def test_an_error_reply_fails_the_measurement(reference):
    with pytest.raises(MeasurementFailed, match="unknown command"):
        drive(reference, "NONSENSE", requests=1)
    with pytest.raises(MeasurementFailed, match="--keys takes a number"):
        Load(reference, GET, keys="many")


def test_a_row_is_judged_against_the_best_peer():
    samples = {"Cowbell": [1, 12, 90], "A": [10], "B": [4, 6, 8]}
    faster = Row("", "", ratio("≥", 1.3), higher_is_better=True)
    assert (faster.ratio(samples), faster.met(samples)) == (1.2, False)
    smaller = Row("", "", ratio("≤", 2))
    assert (smaller.ratio(samples), smaller.met(samples)) == (2, True)
    assert smaller.met({"Cowbell": [1]}) is None
    assert Row("", "", figure("≥", 10)).met({"A": [11], "B": [9]}) is False


def test_runs_are_merged_and_published(tmp_path):
    results = tmp_path / "run.json"
    page = tmp_path / "benchmarks.md"
    page.write_text("before\n<!-- results -->\nstale\n<!-- /results -->\nafter\n")
    small = ["--scale", 0.002, "--rounds", 2, "--results", results]
    for rows in ["throughput.get-16", "memory.string"], ["save.fork", "save.restart"]:
        run = bench(*rows, *small, "--publish", tmp_path)
        assert run.returncode == 0, run.stdout + run.stderr

    rows = json.loads((tmp_path / "benchmarks.json").read_text())["rows"]
    assert sorted(rows) == ["memory.string", "save.fork", "save.restart", "throughput.get-16"]
    assert [len(values) for values in rows["throughput.get-16"]["samples"].values()] == [2, 2]
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
    assert "at scale 0.002" in text and "| GET, pipeline 16 " in text and "Redis 7.0" in text
    labels = [node.text for node in ElementTree.parse(tmp_path / "benchmarks.svg").iter()]
    assert "GET, pipeline 16" in labels


@pytest.mark.parametrize("words, message", [
    (["nonsense"], "no row matches"),
    (["--peer", "/absent"], "cannot run the peer"),
    (["--servers", "memcached"], "no server is called"),
    (["--scale", "0"], "invalid positive value"),
])
def test_bad_usage_is_named(words, message):
    run = bench(*words)
    assert run.returncode != 0 and message in run.stderr
