"""One bar for each row that has a target against the peers: how many times better Cowbell is."""

import math
from html import escape
from typing import Sequence

from bench.results import Results
from bench.run import Group

WIDTH, LABELS, PLOT, TOP, LINE = 940, 440, 430, 64, 20
MET, MISSED, INK, FAINT = "#1b7f5c", "#c2410c", "#1f2328", "#d0d7de"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def chart(groups: Sequence[Group], results: Results) -> str:
    bars = []
    for group in groups:
        for row in group.rows:
            samples = results[row.name]["samples"] if row.name in results else {}
            if row.target and row.target.relative and (ratio := row.ratio(samples)):
                power = 1 if row.higher_is_better else -1
                bars.append((group, row, ratio ** power, row.target.bound ** power,
                             row.met(samples)))
    exponents = [math.log2(factor) for _, _, *factors, _ in bars for factor in factors]
    low, high = math.floor(min([-1, *exponents])), math.ceil(max([1, *exponents]))

    def place(factor: float) -> float:
        return LABELS + PLOT * (math.log2(factor) - low) / (high - low)

    shapes, y, heading = [], TOP, None
    for group, row, factor, target, met in bars:
        if group is not heading:
            heading, y = group, y + LINE + 4
            shapes.append(_text(12, y, group.title, 'font-weight="bold"'))
        y += LINE
        left, right = sorted((place(1), place(factor)))
        shapes += [
            _text(24, y, row.title),
            f'<rect x="{left:.1f}" y="{y - 11}" width="{max(right - left, 1):.1f}" height="13" '
            f'fill="{MET if met else MISSED}"/>',
            _line(place(target), y - 13, y + 4, INK, 2),
            _text(max(right, place(target)) + 6, y, f"{factor:.3g}×{'' if met else ' missed'}")]
    grid = []
    for exponent in range(low, high + 1):
        x = place(2 ** exponent)
        grid += [_line(x, TOP + 6, y + 8, FAINT if exponent else INK),
                 _text(x, TOP, f"{2 ** exponent:g}×", 'text-anchor="middle"')]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + LINE}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 24, "How many times better Cowbell is than the best peer", 'font-size="16"'),
        _text(12, 42, "Medians, on a logarithmic scale. The black mark is the target."),
        *grid, *shapes, "</svg>\n"])
