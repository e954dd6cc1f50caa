"""Results as Markdown tables, padded so that they also read well in a terminal."""

from statistics import median
from typing import Sequence

from bench.results import Results
from bench.rows import COWBELL, Row, Samples
from bench.run import Group


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _cell(values: Sequence[float]) -> str:
    if len(values) < 2:
        return number(values[0]) if values else ""
    return f"{number(median(values))} ({number(min(values))}–{number(max(values))})"


def _judgement(row: Row, samples: Samples) -> list[str]:
    ratio = row.ratio(samples)
    verdict = {True: "met", False: "**missed**", None: ""}[row.met(samples)]
    return ["" if ratio is None else f"{ratio:.3g}×", str(row.target or ""), verdict]


def table(group: Group, results: Results) -> str:
    measured = [(row, results[row.name]["samples"]) for row in group.rows if row.name in results]
    servers = sorted({server for _, samples in measured for server in samples},
                     key=lambda server: (server != COWBELL, server))
    lines = [["Figure", *servers, "Ratio", "Target", ""]]
    lines += [[row.title, *(_cell(samples.get(server, [])) for server in servers),
               *_judgement(row, samples)] for row, samples in measured]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def tables(groups: Sequence[Group], results: Results) -> str:
    parts = sorted({f"{row['hardware']}, at scale {row['scale']:g}, on {row['date']}, at commit "
                    f"{row['commit']}.\n" for row in results.values()})
    for group in groups:
        if any(row.name in results for row in group.rows):
            parts += [f"### {group.title}\n", table(group, results)]
    return "\n".join(parts)
