"""Measures Cowbell beside other servers. docs/benchmarks.md describes the workloads."""

import argparse
import datetime
import fnmatch
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Sequence

from bench import machine, results
from bench.chart import chart
from bench.groups import GROUPS
from bench.load import MeasurementFailed
from bench.results import Results
from bench.rows import COWBELL, Row
from bench.run import Group, Run, Settings
from bench.table import table, tables
from harness import ROOT, ReplyError, ServerExited, binary, build_folder


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise ValueError(text)
    return value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROWS",
        help="groups, rows or patterns such as 'throughput.get*' (default: all but the soak)")
    add("--peer", action="append", metavar="PROGRAM",
        help="a redis-server or valkey-server; repeatable (default: those in COWBELL_PEERS, "
             "separated by colons, or else the redis-server on PATH)")
    add("--servers", metavar="NAME,...", help="only those whose names contain one of these")
    add("--skip", action="append", default=[], metavar="ROWS", help="leave these out")
    add("--rounds", type=int, choices=range(1, 100), default=Settings.rounds, metavar="N",
        help="samples of each figure (default: %(default)s)")
    add("--scale", type=positive, default=Settings.scale, help="multiplies every size")
    add("--soak-seconds", type=positive, default=Settings.soak_seconds)
    add("--stock-config", type=Path, default=Settings.stock_config, metavar="FILE",
        help="the distribution's redis.conf (default: %(default)s)")
    add("--results", type=Path, default=build_folder() / "benchmarks.json", metavar="FILE",
        help="each group's rows are merged into it (default: %(default)s)")
    add("--report", action="store_true", help="measure nothing; print the results file")
    add("--publish", type=Path, nargs="?", const=ROOT / "docs", metavar="FOLDER",
        help="copy the results file to docs/benchmarks.json, and redraw the page and chart")
    add("--list", action="store_true", help="print the names of the rows")
    return parser.parse_args()


def matching(pattern: str) -> set[Row]:
    rows = {row for group in GROUPS for row in group.rows
            if any(fnmatch.fnmatch(name, pattern.lower()) for name in (group.name, row.name))}
    if not rows:
        raise SystemExit(f"no row matches {pattern}; --list names them")
    return rows


def choose_rows(patterns: Sequence[str], skipped: Sequence[str]) -> set[Row]:
    patterns = patterns or [group.name for group in GROUPS if group.by_default]
    return set[Row]().union(*map(matching, patterns)).difference(*map(matching, skipped))


def name_of(program: Path) -> str:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if not (found := re.match(r"(\w+) server v=(\S+)", banner, re.IGNORECASE)):
        raise SystemExit(f"{program} --version names no server")
    return f"{found[1]} {found[2]}"


def choose_servers(peers: Sequence[str], only: str) -> dict[str, Path]:
    programs = {COWBELL: binary()}
    listed = [peer for peer in os.environ.get("COWBELL_PEERS", "").split(":") if peer]
    for peer in peers or listed or ["redis-server"]:
        if not (found := shutil.which(peer)):
            raise SystemExit(f"cannot run the peer {peer}")
        program = Path(found).absolute()
        if programs.setdefault(name := name_of(program), program) != program:
            raise SystemExit(f"two peers call themselves {name}")
    words = [word.strip() for word in only.lower().split(",")]
    for word in words:
        if not any(word in name.lower() for name in programs):
            raise SystemExit(f"no server is called {word}; there are {', '.join(programs)}")
    return {name: program for name, program in programs.items()
            if any(word in name.lower() for word in words)}


def measure(group: Group, run: Run) -> Results:
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True,
                            capture_output=True).stdout.strip() or "unknown"
    group.measure(run)
    return {name: {"samples": samples, "hardware": machine.describe(), "commit": commit,
                   "date": datetime.date.today().isoformat(), "scale": run.settings.scale}
            for name, samples in run.samples.items() if samples}


def measure_all(arguments: argparse.Namespace) -> int:
    """Returns how many groups failed. The others' results are kept."""
    rows = choose_rows(arguments.rows, arguments.skip)
    programs = choose_servers(arguments.peer, arguments.servers or "")
    settings = Settings(arguments.scale, arguments.rounds, arguments.soak_seconds,
                        arguments.stock_config)
    results.merge(arguments.results, {})  # An unusable file should not cost a run.
    groups = [group for group in GROUPS if rows.intersection(group.rows)]
    failures = 0
    for position, group in enumerate(groups, 1):
        print(f"[{position}/{len(groups)}] {group.title}", file=sys.stderr, flush=True)
        began = time.monotonic()
        try:
            measured = measure(group, Run(programs, [*rows.intersection(group.rows)], settings))
        except (MeasurementFailed, ReplyError, ServerExited, OSError, AssertionError) as error:
            print(f"\n{group.name} FAILED: {error}\n", flush=True)
            failures += 1
            continue
        results.merge(arguments.results, measured)
        print(f"\n{group.name} took {time.monotonic() - began:.0f} s\n{table(group, measured)}",
              flush=True)
    return failures


def publish(measured: Results, folder: Path) -> None:
    page = folder / "benchmarks.md"
    parts = re.split(r"(<!-- /?results -->\n)", page.read_text())
    if len(parts) != 5:
        raise SystemExit(f"{page} needs one <!-- results --> and one <!-- /results --> line")
    (folder / "benchmarks.json").unlink(missing_ok=True)
    merged = results.merge(folder / "benchmarks.json", measured)
    (folder / "benchmarks.svg").write_text(chart(GROUPS, merged))
    parts[2] = f"![Cowbell against the best peer](benchmarks.svg)\n\n{tables(GROUPS, merged)}"
    page.write_text("".join(parts))


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        for group in GROUPS:
            print(f"{group.name}: {group.title}")
            print(*(f"  {row.name:28} {row.title}" for row in group.rows), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    failures = 0
    if arguments.report:
        print(tables(GROUPS, results.read(arguments.results)))
    else:
        failures = measure_all(arguments)
    if arguments.publish:
        publish(results.read(arguments.results), arguments.publish)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as problem:
        sys.exit(str(problem))
