"""ioredis, BullMQ and RQ. Each queue loses its server to SIGKILL with half its jobs still to do."""

import json
import subprocess
import sys
from pathlib import Path

import redis
import rq

HERE = Path(__file__).parent


def test_ioredis(cowbell):
    run = subprocess.run(["node", HERE / "node/ioredis.js", str(cowbell.port)], check=True,
                         stdout=subprocess.PIPE, timeout=120)
    assert json.loads(run.stdout) == {
        "pipelined": ["OK", 2, "2"],
        "transaction": [2, {"a": "1", "b": "2"}],
        "binary": "00ff0d0a",
        "error": "WRONGTYPE",
        "script": [12, 22],
        "message": ["news", "hello"],
        "popped": ["queue", "item"],
        "scanned": 500,
    }


def test_bullmq_finishes_its_jobs_across_a_restart(start_cowbell):
    server = start_cowbell(appendonly="yes")
    with subprocess.Popen(["node", HERE / "node/bullmq.js", str(server.port)], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        try:
            assert node.stdout.readline() == "half done\n"
            server.restart(kill=True)
            assert server("ZCARD", "bull:squares:completed") == 20
            output, _ = node.communicate("go on\n", timeout=120)
        finally:
            node.kill()
    assert json.loads(output) == {
        "results": [n * n for n in range(40)], "retried": 2, "delayed": 2500,
        "flow": 13, "failed": 0}


def test_rq_finishes_its_jobs_across_a_restart(start_cowbell):
    server = start_cowbell(appendonly="yes")

    def work(*options):
        subprocess.run([sys.executable, "-m", "rq.cli", "worker", "--burst", "--url", server.url,
                        "--path", HERE, *options], check=True, timeout=120)

    queue = rq.Queue(connection=redis.Redis.from_url(server.url))
    jobs = [queue.enqueue("rq_jobs.square", n) for n in range(9)]
    jobs.append(queue.enqueue("rq_jobs.square", 9, depends_on=jobs[-1]))
    failing = queue.enqueue("rq_jobs.square", "text")
    work("--max-jobs", "5")
    server.restart(kill=True)
    assert (queue.finished_job_registry.count, queue.count) == (5, 5)
    work()
    assert [job.return_value() for job in jobs] == [n * n for n in range(10)]
    assert queue.failed_job_registry.get_job_ids() == [failing.id]
