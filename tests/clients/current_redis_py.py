"""Uses a current redis-py as an application would, and prints what it saw. It has a Python of its
own, since Debian's redis-py is too old for client-side caching."""

import json
import sys
import time

import redis
from redis.cache import CacheConfig


def standalone(port):
    plain = redis.Redis("127.0.0.1", port, decode_responses=True)
    cached = redis.Redis("127.0.0.1", port, protocol=3, cache_config=CacheConfig(),
                         decode_responses=True)
    plain.set("k", "first")
    plain.config_resetstat()
    seen = {"reads": [cached.get("k") for _ in range(5)],
            "sent": plain.info("commandstats")["cmdstat_get"]["calls"]}
    plain.set("k", "second", ifeq="first")
    deadline = time.monotonic() + 60
    while cached.get("k") == "first" and time.monotonic() < deadline:
        time.sleep(0.01)
    plain.zadd("z", {"a": 0.1})
    plain.xgroup_create("s", "g", mkstream=True)
    entry = plain.xadd("s", {"f": "v"})
    plain.xreadgroup("g", "c", {"s": ">"})
    return {**seen, "after": cached.get("k"), "library": plain.client_info()["lib-name"],
            "rank": plain.zrank("z", "a", withscore=True), "msetex": plain.msetex({"a": 1}, ex=99),
            "acknowledged": plain.xackdel("s", "g", entry), "deleted": plain.delex("a", ifeq="1"),
            "consumer": sorted(plain.xinfo_consumers("s", "g")[0])}


def cluster(port):
    client = redis.RedisCluster("127.0.0.1", port, decode_responses=True)
    with client.pipeline() as pipeline:
        for number in range(100):
            pipeline.set(f"key:{number}", number)
        pipeline.execute()
    client.xadd("s", {"f": "v"}, id="1-1")
    listener = client.pubsub()
    listener.ssubscribe("news")
    listener.get_sharded_message(timeout=60)
    return {"nodes": [[node.port, node.server_type] for node in client.get_nodes()],
            "values": client.mget_nonatomic("key:1", "key:99"),
            "scanned": len(set(client.scan_iter("key:*"))),
            "script": client.eval("return redis.call('get', KEYS[1])", 1, "key:7"),
            "read": client.xread({"s": 0}), "heard": client.spublish("news", "hello"),
            "state": client.cluster_info()["cluster_state"]}


if __name__ == "__main__":
    print(json.dumps({"standalone": standalone, "cluster": cluster}[sys.argv[1]](int(sys.argv[2]))))
