"""redis-py, used as applications use it. It parses many replies strictly."""

import pytest
import redis

from harness import wait_until


@pytest.fixture
def client(either):
    with redis.Redis("127.0.0.1", either.port, decode_responses=True, client_name="app") as opened:
        yield opened


def test_every_type(client):
    assert client.set("string", "é", ex=1000, nx=True)
    assert (client.get("string"), client.incrbyfloat("number", 1.5)) == ("é", 1.5)
    client.hset("hash", mapping={"a": 1, "b": 2})
    client.rpush("list", "x", "y")
    client.sadd("set", 1, "two")
    client.zadd("zset", {"low": 1.5, "high": float("inf")})
    client.pfadd("hll", "a", "b", "a")
    client.geoadd("places", (13.36, 38.11, "west", 15.08, 37.5, "east"))
    assert client.hgetall("hash") == {"a": "1", "b": "2"}
    assert client.blpop("list") == ("list", "x")
    assert client.smembers("set") == {"1", "two"}
    assert client.zrange("zset", 0, -1, withscores=True) == [("low", 1.5), ("high", float("inf"))]
    assert client.pfcount("hll") == 2
    assert client.geosearch("places", member="west", radius=100, unit="km") == ["west"]


def test_consumer_groups(client):
    client.xgroup_create("jobs", "workers", mkstream=True)
    entry = client.xadd("jobs", {"n": 1})
    assert client.xreadgroup("workers", "ann", {"jobs": ">"}) == [["jobs", [(entry, {"n": "1"})]]]
    assert client.xpending("jobs", "workers")["consumers"] == [{"name": "ann", "pending": 1}]
    assert client.xinfo_stream("jobs")["first-entry"] == (entry, {"n": "1"})
    assert client.xack("jobs", "workers", entry) == 1


def test_a_watched_transaction_is_retried(client):
    seen = []

    def double(pipeline):
        seen.append(int(pipeline.get("n")))
        if len(seen) == 1:
            client.set("n", 5)
        pipeline.multi()
        pipeline.set("n", 2 * seen[-1])

    client.set("n", 1)
    client.transaction(double, "n")
    assert (seen, client.get("n")) == ([1, 5], "10")


def test_locks_and_scripts_outlast_a_flush_of_the_cache(client):
    with client.lock("lock", timeout=100) as lock:
        assert not client.lock("lock").acquire(blocking=False)
        client.script_flush()
        assert lock.extend(100)
        assert client.ttl("lock") > 100
    assert not client.exists("lock")


def test_publish_and_subscribe(client):
    with client.pubsub(ignore_subscribe_messages=True) as listener:
        listener.psubscribe("news.*")
        wait_until(lambda: client.publish("news.today", "hello"))
        message = wait_until(listener.get_message)
    assert (message["channel"], message["data"]) == ("news.today", "hello")


def test_scans_find_everything(client):
    names = {f"name:{n}" for n in range(2000)}
    client.mset(dict.fromkeys(names, 1))
    client.sadd("set", *names)
    assert set(client.scan_iter("name:*")) == set(client.sscan_iter("set")) == names


def test_administration(client):
    client.config_set("slowlog-log-slower-than", 0)
    client.set("k", "v")
    assert b"SET k v" in [entry["command"] for entry in client.slowlog_get()]
    assert client.info()["db0"]["keys"] == 1
    assert client.client_info()["name"] == "app"
    assert client.client_id() in [int(each["id"]) for each in client.client_list()]
    assert client.command()["get"]["arity"] == 2
    assert client.memory_stats()["keys.count"] == 1
    assert client.debug_object("k")["encoding"] == "embstr"
    client.acl_setuser("ann", enabled=True, passwords=["+secret"], commands=["+get"], keys=["k"])
    assert client.acl_getuser("ann")["commands"] == ["+get"]
