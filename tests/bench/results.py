"""The results file. A row is replaced whole, so a ratio never mixes figures from two runs."""

import json
from pathlib import Path
from typing import TypedDict

from bench.rows import Samples

VERSION = 2


class Measured(TypedDict):
    samples: Samples
    hardware: str
    date: str
    commit: str
    scale: float


Results = dict[str, Measured]  # By row.


def read(path: Path) -> Results:
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_text())
        if content["version"] == VERSION:
            return dict(content["rows"])
    except (ValueError, KeyError, TypeError):
        pass
    raise SystemExit(f"{path} is not a results file of version {VERSION}")


def merge(path: Path, new: Results) -> Results:
    rows = {**read(path), **new}
    lines = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(rows.items()))
    draft = path.with_name(path.name + ".new")
    draft.write_text(f'{{"version": {VERSION}, "rows": {{\n' + ",\n".join(lines) + "\n}}\n")
    draft.replace(path)
    return rows
