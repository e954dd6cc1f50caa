"""SIGKILL at random moments, under writes and rewrites. COWBELL_KILLS sets how many times."""

import contextlib
import os
import random
import threading
import time

import pytest

from harness import Error, wait_until
from harness.persistence import aof_files, files_in

KILLS = int(os.environ.get("COWBELL_KILLS", 20))
KEPT = 50


class Writer(threading.Thread):
    """Counts in a string and in a list at once, so a gap, a repeat or half a transaction shows."""

    def __init__(self, server, database):
        super().__init__()
        self.client = server.client(db=database)
        self.database = database
        self.found = self.acknowledged = self.sent = int(self.client("GET", "count") or 0)
        self.recent = [int(number) for number in self.client("LRANGE", "recent", 0, -1)]
        self.errors = []

    def run(self):
        with contextlib.suppress(ConnectionError):
            while True:
                self.sent += 1
                replies = self.client.pipeline([
                    ["MULTI"], ["INCR", "count"], ["SET", f"filler:{self.sent % 64}", "x" * 2000],
                    ["RPUSH", "recent", self.sent], ["LTRIM", "recent", -KEPT, -1], ["EXEC"]])
                self.errors += [reply for reply in replies if isinstance(reply, Error)]
                self.acknowledged = self.sent


def keep_rewriting(client):
    with contextlib.suppress(ConnectionError):
        while True:
            client.reply("BGREWRITEAOF")
            time.sleep(0.005)


@pytest.mark.timeout(15 * KILLS)
@pytest.mark.parametrize("mode", ["always", "everysec", "no"])
def test_nothing_acknowledged_is_lost(start_cowbell, mode):
    chance = random.Random(mode)
    server = start_cowbell(appendonly="yes", appendfsync=mode)
    writers = [Writer(server, database) for database in range(3)]
    unfinished_rewrites = 0
    for _ in range(KILLS):
        server("CONFIG", "SET", "aof-use-rdb-preamble", chance.choice(["yes", "no"]))
        threads = [*writers, threading.Thread(target=keep_rewriting, args=[server.client()])]
        for thread in threads:
            thread.start()
        wait_until(lambda: all(writer.acknowledged > writer.found for writer in writers))
        time.sleep(chance.uniform(0, 0.08))
        # The server alone, so that its child is left to fend for itself.
        server.process.kill()
        for thread in threads:
            thread.join()
        server.wait_for_exit()
        unfinished_rewrites += len(aof_files(server)) > 2

        server.start()
        killed, writers = writers, [Writer(server, writer.database) for writer in writers]
        for before, after in zip(killed, writers):
            assert not before.errors
            assert before.acknowledged <= after.found <= before.sent
            assert after.recent == list(range(1, after.found + 1))[-KEPT:]
        listed = {f"appendonlydir/{path.name}" for path in aof_files(server)}
        assert {name for name in files_in(server.dir) if ".dropped-at-" not in name} == {
            *listed, "appendonlydir/appendonly.aof.manifest"}
    assert unfinished_rewrites > 0
    print(f"{KILLS} kills, {unfinished_rewrites} inside a rewrite, "
          f"{sum(writer.found for writer in writers)} transactions")
