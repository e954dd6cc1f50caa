"""Compares Cowbell with a peer, and prints a short reproduction of each kind of difference."""

import argparse
import sys
from pathlib import Path
from typing import Collection, Iterable, Sequence

from differential.episodes import LENGTH, Episode, make_episode
from differential.pair import Difference, Pair, start_pair
from harness import redis_binary
from harness.random_commands.generator import FAMILIES


def brief(value: object, longest: int) -> str:
    text = str(value)
    return text if len(text) <= longest else f"{text[:longest]}... ({len(text)} characters)"


def describe(episode: Episode, found: Difference) -> str:
    lines = [f"{found.name} differs: seed {episode.seed}, RESP{episode.protocol}"
             + (", small encoding limits" if episode.small_limits else "")]
    for before, step in zip(episode.steps[:1] + episode.steps, episode.steps):
        if step.now_ms != before.now_ms:
            lines.append(f"    ({step.now_ms - before.now_ms} ms pass)")
        for command in step.commands:
            words = (brief(repr(word)[2:-1] or '""', 70) for word in command)
            lines.append("    " + brief(" ".join(words), 240))
    return "\n".join([*lines, f"  Cowbell: {brief(found.ours, 500)}",
                      f"  Peer:    {brief(found.theirs, 500)}"])


def compare(pair: Pair, seeds: Iterable[int], families: Sequence[str] = (),
            without: Collection[str] = ()) -> tuple[int, list[str]]:
    """Returns how many commands were compared, and a report for each command that differed."""
    compared = 0
    reports: dict[str, str] = {}
    for seed in seeds:
        episode = make_episode(seed, pair.now_ms, families, without, pair.flavour)
        before = pair.compared
        try:
            found = pair.run(episode)
        except (OSError, ValueError) as error:
            logs = "\n".join(server.log()[-2000:] for server in pair.servers if not server.running)
            return compared, [*reports.values(), f"seed {seed}: {error!r}\n{logs}"]
        compared += pair.compared - before
        if found and found.name not in reports:
            reports[found.name] = describe(*pair.shrink(episode, found))
    return compared, list(reports.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first episode")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=())
    parser.add_argument("--without", nargs="+", default=(), metavar="COMMAND", type=str.lower)
    parser.add_argument("--reference", type=Path, default=redis_binary(), metavar="PROGRAM")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + max(1, options.commands // LENGTH))
    with start_pair(options.reference) as pair:
        compared, reports = compare(pair, seeds, options.families, options.without)
    print(*reports, f"{compared} commands compared, {len(reports)} differ", sep="\n\n")
    return 1 if reports else 0


if __name__ == "__main__":
    sys.exit(main())
