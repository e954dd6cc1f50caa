"""Everything at once for a long time: nothing may leak, and the replica must end up equal."""

import time
from statistics import median

from bench.daemon import agent_beside, metric, pid_of
from bench.load import GET, SET, Load, MeasurementFailed
from bench.machine import MB, descriptors, resident_bytes
from bench.rows import Row, figure
from bench.run import Group, Run
from harness import Server, contents
from harness.replication import follow

KEYS = 200_000
LIMIT_BYTES = 64 << 20
FORKS = 40
COMMANDS = [
    SET, GET, "SET tmp:{key} {value} PX 200", "APPEND key:{key} {value}", "UNLINK key:{key}",
    "INCR num:{key}", "HSET hsh:{key} f{member} {value}", "HDEL hsh:{key} f{member}",
    "LPUSH lst:{key} {value} {value}", "RPOP lst:{key}", "SADD set:{key} m{member}",
    "SPOP set:{key}", "ZADD zst:{key} {member} m{member}", "ZPOPMIN zst:{key}",
    "XADD log:{key} MAXLEN 8 * field {value}", "PEXPIRE hsh:{key} 2000",
]

PROCESSES = ("server", "replica", "agent")
MEMORY = {name: Row(f"soak.{name}-memory", f"RSS of the {name}: last quarter ÷ second",
                    figure("≤", 1.1)) for name in PROCESSES}
DESCRIPTORS = {name: Row(f"soak.{name}-descriptors", f"Descriptors that the {name} gained",
                         figure("≤", 0)) for name in PROCESSES}
# A second one would hide whatever had drifted before it.
SYNCS = Row("soak.syncs", "Full syncs", figure("≤", 1))
COMPARED = Row("soak.keys", "Keys at the end", figure("≥", 1))
DIFFERENT = Row("soak.different", "Keys that differ on the replica", figure("≤", 0))
REPLAYED = Row("soak.replayed", "Keys that differ after a restart from the AOF", figure("≤", 0))
MINUTES = Row("soak.minutes", "Minutes")
WORK = {field: Row(f"soak.{name}", title, figure("≥", 1)) for field, name, title in [
    ("total_commands_processed", "commands", "Commands"), ("evicted_keys", "evicted", "Evictions"),
    ("expired_keys", "expired", "Expiries"), ("rdb_saves", "saves", "Saves"),
    ("aof_rewrites", "rewrites", "Rewrites")]}


def _quarters(values: list[int]) -> tuple[list[int], list[int]]:
    """The second and the last. The first is for filling the cache."""
    size = max(1, len(values) // 4)
    return values[size:2 * size] or values, values[-size:]


def _compare(run: Run, primary: Server, replica: Server) -> None:
    primary("CONFIG", "SET", "maxmemory", 0)
    time.sleep(2.1)  # The longest life of a key with a TTL.
    primary("SET", "last", 1)
    if primary("WAIT", 1, 30_000) != 1:
        raise MeasurementFailed("the replica did not catch up")
    run.record(SYNCS, run.subject, primary.info("stats")["sync_full"])
    ours = contents(primary)
    run.record(COMPARED, run.subject, len(ours))

    def differences(server: Server) -> int:
        theirs = contents(server)
        return sum(ours.get(key) != theirs.get(key) for key in ours.keys() | theirs.keys())

    run.record(DIFFERENT, run.subject, differences(replica))
    replica.stop()
    run.record(REPLAYED, run.subject, differences(primary.restart(maxmemory=0)))


def _churn(run: Run, primary: Server, replica: Server) -> None:
    seconds = run.settings.soak_seconds
    with (agent_beside(primary) as agent,
          Load(primary, *COMMANDS, keys=run.count(KEYS), members=200, value_bytes=100,
               connections=8, pipeline=32, rate=20_000) as load):
        pids = dict(zip(PROCESSES, (primary.pid, replica.pid, pid_of(agent))))
        sizes: dict[str, list[int]] = {name: [] for name in pids}
        counts: dict[str, list[int]] = {name: [] for name in pids}
        for step in range(FORKS):
            # Refused if the other kind of child still runs.
            primary.shared.reply("BGREWRITEAOF" if step % 2 else "BGSAVE")
            time.sleep(seconds / FORKS)
            load.lap()
            for name, pid in pids.items():
                sizes[name].append(resident_bytes(pid))
                counts[name].append(descriptors(pid))
            if not metric(agent, "redis_up"):
                raise MeasurementFailed("the agent does not see the server as up")
            run.progress(f"{step + 1}/{FORKS}  " + "  ".join(
                f"{name} {sizes[name][-1] / MB:.1f} MB, {counts[name][-1]} open" for name in pids))
        load.stop()
    for name in pids:
        early, late = _quarters(sizes[name])
        run.record(MEMORY[name], run.subject, median(late) / median(early))
        early, late = _quarters(counts[name])
        run.record(DESCRIPTORS[name], run.subject, min(late) - min(early))
    run.record(MINUTES, run.subject, seconds / 60)


def measure(run: Run) -> None:
    with (run.servers([run.subject], pinned=False, appendonly="yes", repl_diskless_sync_delay=0,
                      maxmemory=max(run.count(LIMIT_BYTES), 4 << 20),
                      maxmemory_policy="allkeys-lru") as first,
          run.servers([run.subject], pinned=False) as second):
        primary, replica = first[run.subject], second[run.subject]
        follow(replica, primary)
        _churn(run, primary, replica)
        info = primary.info()
        for field, row in WORK.items():
            run.record(row, run.subject, info[field])
        _compare(run, primary, replica)


GROUP = Group("soak", "Soak", [MINUTES, *WORK.values(), *MEMORY.values(), *DESCRIPTORS.values(),
                               SYNCS, COMPARED, DIFFERENT, REPLAYED], measure,
              by_default=False)
