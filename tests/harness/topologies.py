"""A real Redis Cluster and a real Sentinel set, on loopback."""

from pathlib import Path
from typing import Callable

from harness.places import free_port
from harness.server import Server
from harness.waiting import wait_until

Starter = Callable[..., Server]


def start_cluster(start_redis: Starter) -> list[Server]:
    """Three primaries, which give up on one another after half a second."""
    nodes = [start_redis(cluster_enabled="yes", cluster_port=free_port(), cluster_node_timeout=500)
             for _ in range(3)]
    for node, slots in zip(nodes, [(0, 5460), (5461, 10922), (10923, 16383)]):
        node("CLUSTER", "ADDSLOTSRANGE", *slots)
        node("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, nodes[0].directives["cluster_port"])
    wait_until(lambda: all(b"cluster_state:ok" in node("CLUSTER", "INFO") for node in nodes),
               "the cluster to form")
    return nodes


def start_sentinels(start_redis: Starter, primary: Server, folder: Path) -> list[Server]:
    """Three that watch `primary` under the name "cache", with a quorum of two."""
    sentinels = []
    for number in range(3):
        config = folder / f"sentinel-{number}.conf"
        config.write_text(f"sentinel monitor cache 127.0.0.1 {primary.port} 2\n"
                          "sentinel down-after-milliseconds cache 3000\n")
        sentinels.append(start_redis(config=config, sentinel=[], enable_debug_command=None))
    wait_until(lambda: all(len(each("SENTINEL", "SENTINELS", "cache")) == 2 for each in sentinels),
               "the Sentinels to meet")
    return sentinels
