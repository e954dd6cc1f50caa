"""redis-cli, redis-benchmark and Debian's redis_exporter."""

import csv
import re
import subprocess
import urllib.error
import urllib.request

from harness import encode, free_port, wait_until


def run(tool, server, *options, stdin=b""):
    done = subprocess.run([tool, "-p", str(server.port), *options], input=stdin, check=True,
                          capture_output=True)
    assert done.stderr == b""
    return done.stdout.decode()


def test_pipe_then_scan(cowbell):
    keys = [f"key:{n}" for n in range(20000)]
    requests = b"".join(encode(("SET", key, "v")) for key in keys)
    assert "errors: 0, replies: 20000" in run("redis-cli", cowbell, "--pipe", stdin=requests)
    assert set(run("redis-cli", cowbell, "--scan").split()) == set(keys)
    assert set(run("redis-cli", cowbell, "--scan", "--pattern", "key:1?").split()) == {*keys[10:20]}


def test_bigkeys_and_memkeys(cowbell):
    cowbell("DEBUG", "POPULATE", 500)
    cowbell("SET", "long", "x" * 5000)
    cowbell("RPUSH", "list", *range(300))
    cowbell("SADD", "set", *range(7))
    cowbell("HSET", "hash", *range(8))
    cowbell("ZADD", "zset", *range(6))
    cowbell("XADD", "stream", "*", "f", "v")
    found = re.findall(r"^Biggest +\w+ found '\"(\w+)\"' has (\d+)",
                       run("redis-cli", cowbell, "--bigkeys"), re.MULTILINE)
    assert dict(found) == {"long": "5000", "list": "300", "set": "7", "hash": "4", "zset": "3",
                           "stream": "1"}
    assert "Biggest string found '\"long\"'" in run("redis-cli", cowbell, "--memkeys")


def test_redis_benchmark_runs_its_whole_suite(cowbell):
    output = run("redis-benchmark", cowbell, "-n", "400", "-c", "4", "-P", "2", "--csv")
    tests = {row["test"].split()[0] for row in csv.DictReader(output.splitlines())}
    assert {"PING_INLINE", "SET", "GET", "SPOP", "ZPOPMIN", "LRANGE_600", "MSET"} <= tests
    assert cowbell("GET", "counter:__rand_int__") == b"400"
    assert cowbell.info("stats")["total_error_replies"] == 0


def exported(server):
    """The exporter's samples, by their name and labels."""
    address = f"127.0.0.1:{free_port()}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        try:
            return opener.open(f"http://{address}/metrics").read().decode()
        except urllib.error.URLError:
            return None

    with subprocess.Popen(["prometheus-redis-exporter", "-redis.addr", server.url,
                           "-web.listen-address", address, "-redis-only-metrics",
                           "-check-keys", "list", "-check-streams", "stream"]) as exporter:
        try:
            lines = wait_until(scrape).splitlines()
        finally:
            exporter.kill()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def test_redis_exporter_reports_the_same_figures_as_for_redis(start_cowbell, start_redis):
    # Every command counts as slow, since on a busy machine any may be.
    options = {"maxmemory": "64mb", "slowlog_log_slower_than": 0, "slowlog_max_len": 3}
    servers = start_cowbell(**options), start_redis(**options)
    for server in servers:
        server.client().pipeline([
            ("SET", "k", "v", "EX", 1000), ("GET", "k"), ("GET", "absent"), ("INCR", "k"),
            ("RPUSH", "list", 1, 2, 3), ("XADD", "stream", "1-1", "f", "v")])
    ours, theirs = map(exported, servers)
    assert (ours["redis_up"], ours['redis_exporter_last_scrape_error{err=""}']) == (1, 0)
    for name in ['redis_db_keys{db="db0"}', 'redis_db_keys_expiring{db="db0"}',
                 "redis_keyspace_hits_total", "redis_keyspace_misses_total",
                 "redis_memory_max_bytes", "redis_evicted_keys_total", "redis_expired_keys_total",
                 'redis_commands_total{cmd="get"}', 'redis_errors_total{err="ERR"}',
                 "redis_rdb_changes_since_last_save", "redis_config_maxclients",
                 'redis_key_size{db="db0",key="list"}', "redis_slowlog_length",
                 'redis_stream_length{db="db0",stream="stream"}']:
        assert (name, ours[name]) == (name, theirs[name])
    assert ours["redis_memory_used_bytes"] > 0
