"""Current client libraries with their defaults, and their cluster clients against one shard."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import free_port
from harness.replication import PROMPT, follow

HERE = Path(__file__).parent


def output_of(*command):
    run = subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, timeout=120)
    return json.loads(run.stdout)


def redis_py(mode, server):
    python = Path(os.environ.get("COWBELL_TOOLS", "")) / "redis-py/bin/python"
    if not python.exists():
        pytest.skip("redis-py is missing: scripts/test installs it if micromamba is on PATH")
    return output_of(python, "-I", HERE / "current_redis_py.py", mode, server.port)


def test_redis_py_with_client_side_caching(cowbell):
    assert redis_py("standalone", cowbell) == {
        "reads": 5 * ["first"], "sent": 1, "after": "second", "library": "redis-py",
        "rank": [0, 0.1], "msetex": 1, "acknowledged": [1], "deleted": 1,
        "consumer": ["idle", "inactive", "name", "pending"]}


def test_redis_pys_cluster_client(start_cowbell):
    server = start_cowbell(cluster_single_shard="yes")
    assert redis_py("cluster", server) == {
        "nodes": [[server.port, "primary"]], "values": ["1", "99"], "scanned": 100, "script": "7",
        "read": [["s", [["1-1", {"f": "v"}]]]], "heard": 1, "state": "ok"}


def test_node_redis(cowbell):
    assert output_of("node", HERE / "node/node-redis.js", cowbell.port) == {
        "transaction": ["OK", 2, 1], "hash": {"a": "1"}, "rank": {"rank": 0, "score": 0.1},
        "library": "node-redis", "message": "hello", "cached": ["2", "2", "3"], "cluster": "3"}


def test_slots_are_those_of_a_real_cluster(start_cowbell, start_redis):
    ours = start_cowbell(cluster_single_shard="yes")
    theirs = start_redis(cluster_enabled="yes", cluster_port=free_port())
    keys = [b"", b"123456789", b"{a}b", b"c{a}", b"{}a", b"{{a}}", b"a{b", b"}{a}", b"\xff\x00"]
    commands = [("CLUSTER", "KEYSLOT", key) for key in keys]
    assert ours.shared.pipeline(commands) == theirs.shared.pipeline(commands)
    ours("MSET", "{a}1", 1, "{a}2", 2, "b", 3)
    slot = ours("CLUSTER", "KEYSLOT", "a")
    assert ours("CLUSTER", "COUNTKEYSINSLOT", slot) == 2
    assert sorted(ours("CLUSTER", "GETKEYSINSLOT", slot, 9)) == [b"{a}1", b"{a}2"]
    subprocess.run(["redis-cli", "--cluster", "check", f"127.0.0.1:{ours.port}"], check=True)


def test_a_replica_sends_cluster_clients_to_its_primary(start_cowbell):
    primary = start_cowbell(cluster_single_shard="yes", **PROMPT)
    replica = follow(start_cowbell(cluster_single_shard="yes"), primary)
    nodes = [[b"127.0.0.1", each.port, each("CLUSTER", "MYID"), []] for each in (primary, replica)]
    assert replica("CLUSTER", "SLOTS") == [[0, 16383, *nodes]]
