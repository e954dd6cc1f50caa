"""Each kind of eviction storm, caused on Cowbell and on Redis 7.0."""

import json
import os
import socket
import subprocess

import pytest
from agent_steps import MB, await_fresh_poll

from harness import binary, wait_until
from harness.replication import follow
from harness.resp import encode

pytestmark = [pytest.mark.slow, pytest.mark.probes]

VALUE = b"v" * 1000
KEYS = 6000
PERSON = "alice@example.com"


def write(client, prefix, keys, *options):
    replies = client.pipeline(("SET", f"{prefix}:{PERSON}:{number}", VALUE, *options)
                              for number in range(keys))
    assert set(replies) == {"OK"}


def named_client(server, name, **options):
    client = server.client(**options)
    client("CLIENT", "SETNAME", name)
    return client


def is_cowbell(server):
    return server.program == binary()


class Scene:
    """A full cache of sessions, which an agent has seen at rest."""

    def __init__(self, start_server, start_agent, policy="allkeys-lru", db=0, agent_options=(),
                 **directives):
        self.server = start_server(maxmemory_policy=policy, **directives)
        self.app = named_client(self.server, "app", db=db)
        write(self.app, "session", KEYS, "EX", 3600)
        self.app("PING")
        self.limit = self.server.info()["used_memory"] + MB // 4
        self.server("CONFIG", "SET", "maxmemory", self.limit)
        self.agent = start_agent(self.server, **dict(agent_options))
        await_fresh_poll(self.agent)
        self.app("MGET", *(f"session:{PERSON}:{number}" for number in range(100)))
        wait_until(lambda: any(second["hits_per_second"] for second in self.agent.api("history")))

    def ongoing(self):
        return wait_until(lambda: [storm for storm in self.agent.api("storms") if storm["ongoing"]],
                          "a storm to begin")[0]

    def storm(self):
        def ended():
            storms = self.agent.api("storms")
            return storms if storms and not storms[-1]["ongoing"] else None
        [storm] = wait_until(ended, "the storm to end")
        print(json.dumps(storm, indent=1))
        return storm


def first(storm, name, field):
    return storm[name][0][field]


@pytest.mark.slow
def test_a_burst_of_writes_is_traced_to_its_client_and_shown_everywhere(start_either, start_agent):
    scene = Scene(start_either, start_agent, db=2)
    server, agent = scene.server, scene.agent
    importer = named_client(server, "importer", db=2)
    write(importer, "import", 4000)
    ongoing = scene.ongoing()
    storm = scene.storm()

    assert (storm["id"], storm["cause"]) == (ongoing["id"], "write_burst")
    assert first(storm, "clients", "name") == "importer"
    assert first(storm, "clients", "address") == "%s:%d" % importer.socket.getsockname()
    assert storm["commands"] == [{"command": "set", "calls": pytest.approx(4000, abs=400)}]
    assert first(storm, "grown_prefixes", "prefix") == "import:*"
    assert first(storm, "evicted_prefixes", "prefix") == "session:*"
    assert storm["evicted_keys"] == server.info()["evicted_keys"]
    assert storm["evicted_bytes"] == pytest.approx(storm["evicted_keys"] * 1150, rel=0.2)
    assert storm["hit_ratio_before"] == 1
    assert ("evicted_bytes" in storm["estimated"]) != is_cowbell(server)
    if is_cowbell(server):
        assert first(storm, "clients", "written_bytes") == pytest.approx(4000 * 1150, rel=0.15)
        assert sum(bucket["keys"] for bucket in storm["victim_idle"]) == storm["evicted_keys"]
        assert 0 < storm["victim_mean_idle_seconds"] < 120

    report = agent.tool("report").stdout
    for text in (storm["id"], "write_burst", "importer at 127.0.0.1", "import:*", "session:*"):
        assert text in report
    [finding] = [each for each in agent.api("findings") if each["check"] == "eviction_storm"]
    assert "importer" in finding["evidence"]
    metrics = agent.metrics()
    assert metrics("cowbell_eviction_storms_total", cause="write_burst") == 1
    lost = metrics("cowbell_eviction_storm_keys_total", cause="write_burst")
    assert lost == storm["evicted_keys"]
    assert "session" not in metrics.text and "import" not in metrics.text

    agent.stop()
    assert agent.start().api("storms") == [storm]
    stored = "".join(path.read_text() for path in agent.state_dir.rglob("*.jsonl"))
    assert "import:*" in stored and "alice" not in stored + report + agent.log()


@pytest.mark.slow
def test_one_huge_value(start_either, start_agent):
    scene = Scene(start_either, start_agent)
    named_client(scene.server, "reports")("SET", "report:2026", b"r" * (3 * MB))
    storm = scene.storm()
    assert (storm["cause"], first(storm, "clients", "name")) == ("huge_value", "reports")
    assert first(storm, "evicted_prefixes", "prefix") == "session:*"
    # Redis lets it be known only if the value is among the keys that were sampled.
    grown = [prefix["prefix"] for prefix in storm["grown_prefixes"]]
    assert grown == ["report:*"] or (grown == [] and "cause" in storm["estimated"])
    assert grown or not is_cowbell(scene.server)


@pytest.mark.slow
def test_a_client_that_does_not_read(start_either, start_agent):
    scene = Scene(start_either, start_agent, maxmemory_clients=0)
    slow = named_client(scene.server, "slow")
    slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    slow.socket.sendall(encode(("SUBSCRIBE", "news")))
    wait_until(lambda: scene.server("PUBLISH", "news", ""), "the subscription")
    while scene.server.info()["evicted_keys"] < KEYS // 4:
        scene.server("PUBLISH", "news", b"n" * 100_000)
    storm = scene.storm()
    assert (storm["cause"], first(storm, "clients", "name")) == ("client_buffers", "slow")
    assert first(storm, "clients", "buffer_bytes") > MB
    assert first(storm, "evicted_prefixes", "prefix") == "session:*"


@pytest.mark.slow
def test_a_replication_backlog_that_fills(start_either, start_agent):
    scene = Scene(start_either, start_agent, repl_backlog_size="3mb", repl_diskless_sync_delay=0)
    follow(start_either(), scene.server)
    scene.app.pipeline(("SET", "counter:1", VALUE) for _ in range(3500))
    storm = scene.storm()
    assert storm["cause"] == "replica_buffers"
    assert first(storm, "evicted_prefixes", "prefix") == "session:*"


@pytest.mark.slow
def test_a_lowered_limit(start_either, start_agent):
    scene = Scene(start_either, start_agent)
    scene.server("CONFIG", "SET", "maxmemory", scene.limit - 3 * MB)
    storm = scene.storm()
    assert (storm["cause"], storm["maxmemory_bytes"]) == ("lowered_limit", scene.limit - 3 * MB)
    assert first(storm, "evicted_prefixes", "prefix") == "session:*"
    assert storm["grown_prefixes"] == []


@pytest.mark.slow
def test_keys_without_a_ttl_and_deeper_prefixes_on_request(start_either, start_agent):
    scene = Scene(start_either, start_agent, "volatile-lru", agent_options={"key_prefix_depth": 2})
    write(named_client(scene.server, "jobs"), "job:done", 3000)
    storm = scene.storm()
    assert (storm["cause"], first(storm, "clients", "name")) == ("keys_without_ttl", "jobs")
    assert first(storm, "grown_prefixes", "prefix") == "job:done:*"
    assert first(storm, "evicted_prefixes", "prefix") == "session:*"


@pytest.mark.parametrize("policy, standing", [("allkeys-lru", "IDLETIME"), ("allkeys-lfu", "FREQ")])
def test_sampling_redis_changes_no_keys_standing(start_redis, start_agent, policy, standing):
    server = start_redis(maxmemory="50mb", maxmemory_policy=policy, lfu_decay_time=0)
    server("SET", "model", VALUE)
    payload = server("DUMP", "model")
    server("DEL", "model")
    keys = [f"k:{number}" for number in range(150)]
    age = ("IDLETIME", 1000) if standing == "IDLETIME" else ("FREQ", 2)
    server.shared.pipeline(("RESTORE", key, 0, payload, *age) for key in keys)
    server("CONFIG", "RESETSTAT")
    agent = start_agent(server)
    await_fresh_poll(agent)
    info = server.info("all")
    assert 150 <= info["cmdstat_memory|usage"]["calls"] <= 151
    assert info["keyspace_hits"] == 0
    assert not {"cmdstat_keys", "cmdstat_monitor"} & set(info)
    assert run_keys(server).returncode == 0
    standings = server.shared.pipeline(("OBJECT", standing, key) for key in keys)
    assert min(standings) >= 1000 if standing == "IDLETIME" else set(standings) == {2}


@pytest.mark.slow
def test_a_user_that_may_only_read_info_still_gets_a_record(start_either, start_agent, tmp_path):
    server = start_either(maxmemory_policy="allkeys-lru")
    server("ACL", "SETUSER", "watcher", "on", ">secret", "+info", "+ping")
    write(server.shared, "session", KEYS)
    server("CONFIG", "SET", "maxmemory", server.info()["used_memory"] + MB // 4)
    agent = start_agent(server.url.replace("//", "//watcher@"), env={"COWBELL_PASSWORD": "secret"})
    await_fresh_poll(agent)
    write(server.shared, "import", 3000)
    wait_until(lambda: [storm for storm in agent.api("storms") if not storm["ongoing"]])
    [storm] = agent.api("storms")
    assert (storm["cause"], storm["clients"], storm["grown_prefixes"]) == ("write_burst", [], [])
    log = [dict(zip(entry[::2], entry[1::2])) for entry in server("ACL", "LOG", 100)]
    assert all(entry[b"count"] == 1 for entry in log
               if entry[b"object"] in (b"scan", b"client|list", b"keystats|samples"))


def read_aside(server, keys):
    for start in range(0, len(keys), 50):
        batch = keys[start:start + 50]
        found = server("MGET", *batch)
        server.shared.pipeline(("SET", key, VALUE) for key, hit in zip(batch, found) if not hit)


@pytest.mark.parametrize("repeats", [True, False])
def test_doctor_says_what_more_memory_would_gain(start_cowbell, start_agent, repeats):
    server = start_cowbell(maxmemory="1mb", maxmemory_policy="allkeys-lru")
    read_aside(server, [f"k:{number % 1400 if repeats else number}" for number in range(7000)])
    agent = start_agent(server)
    await_fresh_poll(agent)
    metrics = agent.metrics()
    curve = {scale: metrics("cowbell_forecast_miss_ratio", scale=scale)
             for scale in ("0.5", "1", "2", "4")}
    assert curve == server.info()["forecast_miss_ratio"]
    assert curve["2"] == pytest.approx(0.2 if repeats else 1, abs=0.06)
    [target] = agent.api("targets")
    assert [point["bytes"] for point in target["miss_curve"]["points"]] == [
        MB // 2, MB, 2 * MB, 4 * MB]
    expected = "A maxmemory of 2.0 MB would end" if repeats else "More memory will not help"
    assert expected in " ".join(agent.tool("doctor").stdout.split())


@pytest.mark.slow
def test_the_tuner_advises_the_adaptive_policy_and_it_then_misses_less(start_cowbell, start_agent):
    server = start_cowbell(maxmemory="1mb", maxmemory_policy="allkeys-lru")
    loop = [f"k:{number % 1200}" for number in range(21_000)]
    read_aside(server, loop)
    under_lru = server.info()["keyspace_misses"] / len(loop)
    agent = start_agent(server, tune_window_ms=500)
    wait_until(lambda: "allkeys-adaptive" in agent.tool("tune").stdout, "the advice")
    server("CONFIG", "SET", "maxmemory-policy", "allkeys-adaptive")
    server("CONFIG", "RESETSTAT")
    read_aside(server, loop[:12_000])
    assert server.info()["keyspace_misses"] / 12_000 < 0.8 * under_lru


def run_keys(server, *words, **environment):
    return subprocess.run([binary("cowbell"), "keys", "--target", server.url, *map(str, words)],
                          capture_output=True, text=True, env={**os.environ, **environment})


def test_keys_shows_prefixes_and_big_and_hot_keys(start_either):
    server = start_either(maxmemory_policy="allkeys-lfu", lfu_decay_time=0)
    write(server.shared, "session", 1500, "EX", 3600)
    other = server.client(db=5)
    write(other, "page", 500)
    other("SET", "blob:\x1b[2J", b"b" * 200_000)
    hot = f"session:{PERSON}:7"

    def survey():
        server.shared.pipeline([("GET", hot)] * 2000)
        found = json.loads(run_keys(server, "--json").stdout)
        return found if found["hottest"] else None
    found = wait_until(survey)
    assert [(row["prefix"], row["keys"]) for row in found["prefixes"]] == [
        ("session:*", 1500), ("page:*", 500), ("blob:*", 1)]
    assert found["prefixes"][0]["bytes"] == pytest.approx(
        1500 * server("MEMORY", "USAGE", hot), rel=0.05)
    assert not found["estimated"]
    assert (first(found, "biggest", "key"), first(found, "biggest", "database")) == (
        '"blob:\\x1b[2J"', 5)
    assert first(found, "hottest", "key") == hot

    text = run_keys(server, "--examine", 400, "--hide-names").stdout
    assert "estimated from" in text and "session:*" in text and "alice" not in text


def test_keys_names_what_is_wrong(start_cowbell):
    server = start_cowbell(requirepass="secret")
    assert "needs a password" in run_keys(server).stderr
    assert "--depth is from" in run_keys(server, "--depth", 0).stderr
    assert "of all 0 keys" in run_keys(server, COWBELL_PASSWORD="secret").stdout
