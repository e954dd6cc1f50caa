"""Writes the manual's tables of commands and directives, from what the servers say of themselves.

    PYTHONPATH=tests /usr/bin/python3 -m manual_tables

COWBELL_PEERS must name Redis 8 and Valkey. A test fails while the pages are out of date.
"""

import re
from pathlib import Path
from typing import Any

from harness import ROOT, Server, binary
from harness.peers import REDIS_8, VALKEY, peer

ABSENT = {"array": "No: arrays", "module": "No: a module's", "cluster": "No: needs several shards"}
GROUPS_OF_STRAYS = {"trimslots": "cluster"}
KINDS = {
    "changeable": "These take effect",
    "start-only": "These take effect, and only at start-up",
    "inert": "These are accepted without effect",
    "fixed": "These are refused with any other value",
}


def documented_commands(server: Server) -> dict[str, Any]:
    docs = dict(server.client(3)("COMMAND", "DOCS"))
    for entry in list(docs.values()):
        docs.update(entry.get(b"subcommands", {}))
    return {name.decode().lower(): entry for name, entry in docs.items()
            if b"subcommands" not in entry or name == b"command"}


def commands_page(cowbell: Server) -> str:
    with Server(peer(REDIS_8)) as redis, Server(peer(VALKEY)) as valkey:
        peers = {"Redis": documented_commands(redis), "Valkey": documented_commands(valkey)}
    ours = documented_commands(cowbell)
    rows: dict[str, list[str]] = {}
    for name in sorted({*ours, *peers["Redis"], *peers["Valkey"]}):
        having = [product for product, docs in peers.items() if name in docs]
        entry = peers[having[0]][name] if having else ours[name]
        group = GROUPS_OF_STRAYS.get(name, entry[b"group"].decode())
        # Any other command that is missing has no reason to be, and so fails here.
        served = ours[name][b"summary"].decode() if name in ours else ABSENT[group]
        source = "Both" if len(having) == 2 else having[0] if having else "Cowbell"
        rows.setdefault(group, []).append(
            f"| `{name.upper().replace('|', ' ')}` | {source} | {served} |")
    sections = [f"## {group.replace('-', ' ').capitalize()}\n\n| Command | From | In Cowbell |\n"
                "|---|---|---|\n" + "\n".join(lines) for group, lines in sorted(rows.items())]
    return ("# Commands\n\nEvery command of Redis 8.8 and Valkey 9.1, and Cowbell's own. One that "
            "is not served says \"No\" and why.\n`COMMAND DOCS` and `redis-cli` give the arguments,"
            " and [Compatibility](compatibility.md) the\ndifferences. `tests/manual_tables.py` "
            "writes this page.\n\n" + "\n\n".join(sections) + "\n")


def directives_page(cowbell: Server) -> str:
    rows: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for fields in sorted(cowbell("DEBUG", "DIRECTIVES")):
        name, alias, default, kind = map(bytes.decode, fields)
        cells = (f"`{text}`" if text else "" for text in (name, default, alias))
        rows[kind].append(re.sub(" +", " ", f"| {' | '.join(cells)} |"))
    sections = [f"## {KINDS[kind]}\n\n| Directive | Default | Also called |\n|---|---|---|\n"
                + "\n".join(lines) for kind, lines in rows.items()]
    return ("# Directives\n\nEvery directive with its default. [Configuration](configuration.md) "
            "explains the files, and the\ndirectives that differ from Redis's, such as the three "
            "that [always act as `yes`](configuration.md#other-defaults).\n"
            "`tests/manual_tables.py` writes this page.\n\n" + "\n\n".join(sections) + "\n")


def pages() -> dict[Path, str]:
    with Server(binary()) as cowbell:
        return {ROOT / "docs/commands.md": commands_page(cowbell),
                ROOT / "docs/directives.md": directives_page(cowbell)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
