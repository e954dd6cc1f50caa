"""Stalls of known cause.

A scene is a generator. It starts a server with `stage.start`, prepares it, and yields a function
that stalls it once. Whatever it holds is let go when the test ends.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from agent_steps import MB, fill, make_certificate, start_held_save
from harness import free_port, wait_until
from harness.cgroup import MOUNT, Cgroup
from harness.relay import Relay

SCENES = {}
HOLD = 0.4  # Seconds, for a stall whose length the scene chooses.
SPIN = "for i = 1, tonumber(ARGV[1]) do end"


class Scene(NamedTuple):
    play: object
    cause: str
    fields: dict  # Of the record, each with a text that it must hold.
    spares: str  # The server that it does not stall, if any.


def scene(cause, spares="", **fields):
    def register(function):
        SCENES[function.__name__] = Scene(contextlib.contextmanager(function), cause, fields,
                                          spares)
        return function
    return register


def add_big_set(server, members):
    server("EVAL", """for i = 1, tonumber(ARGV[1]), 8 do
        local n = tostring(i)
        redis.call('SADD', KEYS[1], 'a' .. n, 'b' .. n, 'c' .. n, 'd' .. n,
                   'e' .. n, 'f' .. n, 'g' .. n, 'h' .. n) end""", 1, "big", members)


@scene("slow_command", command="KEYS")
def keys(stage):
    server = stage.start()
    server("DEBUG", "POPULATE", stage.many, "key", 1)
    yield lambda: server("KEYS", "*a*b*c*")


@scene("slow_command", command="SORT")
def sort(stage):
    server = stage.start()
    add_big_set(server, 150_000)
    yield lambda: server("SORT", "big", "ALPHA", "STORE", "sorted")


@scene("slow_command", command="DEBUG", evidence="DEBUG took")
def debug_sleep(stage):
    server = stage.start()
    yield lambda: server("DEBUG", "SLEEP", HOLD)


@scene("slow_command", command="EVAL", work="script", advice="Split the script")
def script(stage):
    server = stage.start()
    yield lambda: server("EVAL", SPIN, 0, 30_000_000)


@scene("slow_command", evidence="BUSY")
def script_past_its_time_limit(stage):
    server = stage.start(busy_reply_threshold=100)

    def run_and_kill():
        runner = server.client()
        runner.send("EVAL", "while true do end", 0)
        wait_until(lambda: str(server.shared.reply("PING")).startswith("BUSY"))
        time.sleep(HOLD)
        server("SCRIPT", "KILL")
        runner.read()

    yield run_and_kill


@scene("slow_command", command="EXEC", work="transaction")
def transaction(stage):
    server = stage.start()
    server("MULTI")
    server.shared.pipeline(("SET", f"key:{n % 1000}", n) for n in range(200_000))
    yield lambda: server("EXEC")


@scene("slow_command", command="DEL", work="freeing", advice="UNLINK")
def deleting_a_big_key(stage):
    server = stage.start(lazyfree_lazy_user_del="no")
    add_big_set(server, stage.many)
    yield lambda: server("DEL", "big")


@scene("slow_command", command="SET", work="freeing", advice="lazyfree-lazy-server-del")
def overwriting_a_big_key(stage):
    server = stage.start(lazyfree_lazy_server_del="no")
    add_big_set(server, stage.many)
    yield lambda: server("SET", "big", "small")


# Redis 8 flushes on another thread, even when asked not to.
@scene("slow_command", spares="peer-redis-server", command="FLUSHALL", work="freeing",
       advice="lazyfree-lazy-user-flush")
def flush(stage):
    server = stage.start()
    server("DEBUG", "POPULATE", stage.many, "key", 1)
    yield lambda: server("FLUSHALL", "SYNC")


@scene("busy", command="EVALSHA")
def long_pipeline(stage):
    server = stage.start()
    sha = server("SCRIPT", "LOAD", SPIN)
    yield lambda: server.shared.pipeline([("EVALSHA", sha, 0, 200_000)] * 150)


@scene("busy")
def crowd_woken_at_once(stage):
    server = stage.start()
    crowd = [server.client() for _ in range(150)]
    for client in crowd:
        client.send("BLPOP", "go", 0)
        client.send("EVAL", SPIN, 0, 200_000)
    wait_until(lambda: server.info("clients")["blocked_clients"] == len(crowd))

    def wake():
        server("RPUSH", "go", *range(len(crowd)))
        for client in crowd:
            client.read()
            client.read()

    yield wake


def client_hello():
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # In 1.3 a server may ask for another hello before it does any work.
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    tls = context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a")
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    return sent.read()


def all_at_once(stage, action):
    """Holds the server in a MIGRATE until all that `action` sends has arrived."""
    stage.neighbouring_causes.add("blocked")
    stage.server("SET", "key", "value")
    with socket.create_server(("127.0.0.1", 0)) as gate:
        # The crowd comes first, so that it leads the server's ready list.
        with stage.bystander.asking:
            stage.server.shared.send("MIGRATE", *gate.getsockname(), "key", 0, 60_000, "COPY")
            peer, _ = gate.accept()
            action()
        with peer:
            peer.sendall(b"+OK\r\n" * 2)
            stage.server.shared.read()


@scene("busy", spares="cowbell", work="tls_handshakes", advice="pool")
def storm_of_tls_handshakes(stage):
    pem = make_certificate(stage.folder, key="rsa:3072")
    port = free_port()
    server = stage.start(tls_port=port, tls_cert_file=pem, tls_key_file=pem, tls_auth_clients="no")
    # Newer servers accept only one in a turn by default.
    server.shared.reply("CONFIG", "SET", "max-new-tls-connections-per-cycle", 1000)
    hello = client_hello()
    crowd = []

    def connect():
        for _ in range(200):
            crowd.append(socket.create_connection(("127.0.0.1", port)))
            crowd[-1].sendall(hello)

    yield lambda: (all_at_once(stage, connect), crowd[-1].recv(1))
    for client in crowd:
        client.close()


@scene("busy", spares="cowbell")
def crowd_of_subscribers_hangs_up(stage):
    server = stage.start()
    crowd = [server.client() for _ in range(100)]
    for number, client in enumerate(crowd):
        client.send("SUBSCRIBE", *(f"{number}:{channel}" for channel in range(4000)))
        received = b""
        while not received.endswith(b":4000\r\n"):
            received = received[-8:] + client.socket.recv(1 << 20)

    def hang_up():
        all_at_once(stage, lambda: [client.close() for client in crowd])
        wait_until(lambda: server.info("clients")["connected_clients"] < 10)

    yield hang_up


@scene("fork", evidence="page tables")
def fork(stage):
    server = stage.start_on_base_pages(rdb_key_save_delay=10_000_000)
    # A fast machine forks a gigabyte in less than the threshold.
    for key in range(7):
        server("SETRANGE", key, 400 * MB, "x")
    yield lambda: server("BGSAVE")
    os.kill(server.child(), signal.SIGKILL)


@scene("cow")
def copying_during_a_save(stage):
    server = stage.start_on_base_pages()
    pages = 30_000
    every_page = [word for page in range(pages) for word in ("INCRBY", "u8", page * 4096 * 8, 1)]
    server("SETRANGE", "big", pages * 4096, "x")
    server("BITFIELD", "big", *every_page)
    server("MSET", "a", 1, "b", 2, "c", 3)
    stage.once_watched = lambda: start_held_save(server)
    yield lambda: server("BITFIELD", "big", *every_page)


@scene("disk", evidence=".rdb")
def save_in_the_foreground(stage):
    server = stage.start(rdbcompression="no", rdbchecksum="no")
    fill(server, 150)
    yield lambda: server("SAVE")


# Cowbell syncs its AOF on another thread.
@scene("disk", spares="cowbell", evidence=".aof")
def sync_of_every_write(stage):
    server = stage.start(appendonly="yes", appendfsync="no", auto_aof_rewrite_percentage=0)
    # As late as can be, since anything on the host may have those pages written.
    stage.once_watched = lambda: server.shared.pipeline([("SET", "key", b"x" * (8 * MB))] * 30)

    def sync_all_that():
        server("CONFIG", "SET", "appendfsync", "always")
        server("SET", "key", "value")

    yield sync_all_that


# Each page is mapped many times over, so taking one back costs far more than filling a new one.
HOLD_A_FILE = """
import mmap, sys
with open(sys.argv[1], "wb+") as file:
    file.truncate(100 << 20)
    views = [mmap.mmap(file.fileno(), 0) for _ in range(40)]
for view in views:
    view.madvise(mmap.MADV_RANDOM)
    view[::4096]
print(flush=True)
sys.stdin.read()
"""


@scene("reclaim")
def full_cgroup(stage):
    with Cgroup("memory") as group:
        group.limit_memory(128 * MB)
        server = stage.start_on_base_pages(prefix=group.prefix)
        with subprocess.Popen(
                [*group.prefix, sys.executable, "-c", HOLD_A_FILE, server.dir / "ballast"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline()
            yield lambda: fill(server, 80)


@scene("cpu_throttling")
def cpu_limit(stage):
    with Cgroup("cpu") as group:
        server = stage.start(prefix=group.prefix)
        stage.once_watched = lambda: group.limit_cpu(20_000, 200_000)
        yield lambda: server("EVAL", SPIN, 0, 15_000_000)
        group.limit_cpu(1_000_000, 200_000)


@scene("eviction")
def eviction(stage):
    server = stage.start(maxmemory_policy="allkeys-lru", maxmemory_eviction_tenacity=100,
                         lazyfree_lazy_eviction="no")
    server("DEBUG", "POPULATE", 200_000, "key", 50)
    yield lambda: server.shared.pipeline([("CONFIG", "SET", "maxmemory", "8mb"), ("SET", "a", 1)])


@scene("expiry")
def big_key_expires(stage):
    server = stage.start(lazyfree_lazy_expire="no")
    add_big_set(server, stage.many)

    def expire():
        server("PEXPIRE", "big", 30)
        wait_until(lambda: server("DBSIZE") == 0)

    yield expire


@scene("expiry")
def expired_big_key_is_read(stage):
    server = stage.start(lazyfree_lazy_expire="no")
    server("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    add_big_set(server, stage.many)
    server("PEXPIRE", "big", 1)
    yield lambda: server("SCARD", "big")


HOG = """
import os, sys, time
os.sched_setaffinity(0, [int(sys.argv[1])])
open("/proc/self/comm", "w").write("hog")
print(flush=True)
sys.stdin.readline()
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
end = time.monotonic() + 0.15
while time.monotonic() < end:
    pass
print(flush=True)
sys.stdin.read()
os._exit(0)
"""


@scene("cpu_wait", evidence="behind hog")
def cpu_taken_by_another(stage):
    server = stage.start()
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(server.pid, [cpu])
    with subprocess.Popen([sys.executable, "-c", HOG, str(cpu)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as hog:
        assert hog.stdout.readline()
        yield lambda: hog.stdin.write(b"\n") and hog.stdout.readline()


def held(begin, end):
    def hold():
        begin()
        time.sleep(HOLD)
        end()
    return hold


@scene("stopped")
def sigstop(stage):
    server = stage.start()
    yield held(lambda: os.kill(server.pid, signal.SIGSTOP),
               lambda: os.kill(server.pid, signal.SIGCONT))


@scene("stopped")
def frozen_cgroup(stage):
    # Version 2 has no such controller: any group can be frozen.
    with Cgroup("cpu" if (MOUNT / "cgroup.controllers").exists() else "freezer") as group:
        stage.start(prefix=group.prefix)
        name, frozen, thawed = (("cgroup.freeze", "1", "0") if group.unified
                                else ("freezer.state", "FROZEN", "THAWED"))
        yield held(lambda: (group.folder / name).write_text(frozen),
                   lambda: (group.folder / name).write_text(thawed))


PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH, WAIT_FOR_THREADS = 0x4206, 0x4207, 17, 0x40000000


def start_with_an_io_thread(start):
    server = start(io_threads=2)
    # Valkey would wait for a heavy load.
    server.shared.reply("CONFIG", "SET", "io-threads-always-active", "yes")
    return server


@scene("stopped", io_thread="io_thd_1")
def io_thread_held_by_a_debugger(stage):
    server = start_with_an_io_thread(stage.start)
    tasks = Path(f"/proc/{server.pid}/task")
    thread, = wait_until(lambda: [int(task.name) for task in tasks.iterdir()
                                  if (task / "comm").read_text() == "io_thd_1\n"])
    # Redis 7 turns to its thread only when it has many replies to write.
    crowd = [server.client() for _ in range(8)]
    for client in crowd:
        client.send("BLPOP", "go", 0)
    wait_until(lambda: server.info("clients")["blocked_clients"] == len(crowd))

    def trace(request):
        assert ctypes.CDLL(None).ptrace(request, thread, None, None) == 0

    def hold():
        trace(PTRACE_SEIZE)
        trace(PTRACE_INTERRUPT)
        os.waitpid(thread, WAIT_FOR_THREADS)
        server.shared.send("RPUSH", "go", *range(len(crowd)))

    yield held(hold, lambda: trace(PTRACE_DETACH))


# Cowbell never waits for its log.
@scene("blocked", spares="cowbell", evidence="on the pipe log")
def log_that_nobody_reads(stage):
    path = stage.folder / "log"
    os.mkfifo(path)
    with open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as pipe:
        server = stage.start(logfile=path)
        pipe.read()
        pipe.write(b"x" * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        yield held(lambda: server.shared.send("DEBUG", "LOG", "a line"), pipe.read)


@scene("blocked", command="MIGRATE", evidence="poll")
def migrate_to_a_silent_peer(stage):
    server = stage.start()
    server("SET", "key", "value")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        peer = silent.getsockname()
        yield lambda: server.shared.reply("MIGRATE", *peer, "key", 0, int(HOLD * 1e3))


@scene("paused", evidence="CLIENT PAUSE held all clients")
def pause_of_all(stage):
    server = stage.start()
    yield lambda: (server("CLIENT", "PAUSE", 1000), server("PING"))


@scene("paused", evidence="CLIENT PAUSE held writes")
def pause_of_writes(stage):
    server = stage.start()
    stage.question = ("SET", "key", "value")
    yield lambda: (server("CLIENT", "PAUSE", 1000, "WRITE"), server("DEL", "other"))


def start_with_a_lagging_replica(stage):
    server = stage.start(repl_diskless_sync_delay=0)
    replica = stage.start_peer(replicaof=["127.0.0.1", server.port])
    wait_until(lambda: server("SET", "key", 1) and server("WAIT", 1, 100))
    os.kill(replica.pid, signal.SIGSTOP)
    server("SET", "key", 2)
    stage.question = ("SET", "key", "value")
    return server


@scene("paused", evidence="a failover held writes")
def failover_that_waits_for_its_replica(stage):
    server = start_with_a_lagging_replica(stage)
    yield lambda: (server("FAILOVER", "TIMEOUT", 1000), server("DEL", "other"))


@scene("paused", evidence="a shutdown that waited for replicas held writes")
def shutdown_that_waits_for_its_replica(stage):
    server = start_with_a_lagging_replica(stage)
    asker = server.client()

    def shut_down_and_abort():
        asker.send("SHUTDOWN")
        time.sleep(1)
        server("SHUTDOWN", "ABORT")

    yield shut_down_and_abort


@scene("network")
def replies_held_up_on_the_way(stage):
    server = stage.start()
    with contextlib.closing(Relay(server.port)) as relay:
        stage.port = relay.port

        def delay():
            relay.hold()
            time.sleep(1)
            relay.release()

        yield delay
