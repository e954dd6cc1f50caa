"""Fails if a file includes a header that its layer may not use. Takes the files as arguments."""

import re
import sys
from pathlib import Path

SERVER_LAYERS = [
    f"server/{name}" for name in
    "base memory table types keyspace protocol persistence replication config scripting commands "
    "net".split()
]
AGENT_LAYERS = [
    f"agent/{name}" for name in "sources model watch tuner outputs daemon cli profile".split()
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]((?:server|agent|probes|tests|\.\.)/[^">]+)')


def layer_of(path: str) -> str:
    """The folder below the top one, or the top one for a file directly in it, or for any probe."""
    return "/".join(Path(path).parent.parts[:1 if path.startswith("probes/") else 2])


def up_to(layer: str, layers: list[str]) -> list[str]:
    """A file above the layers, such as main.cc, may use them all. An unlisted layer, none."""
    if "/" not in layer:
        return [*layers, layer]
    return layers[:layers.index(layer) + 1] if layer in layers else []


def allowed_layers(layer: str) -> list[str]:
    if layer.startswith("server"):
        return up_to(layer, SERVER_LAYERS)
    if layer == "probes":
        return ["probes"]
    # `cowbell check` reads data files with the server's own code.
    last_of_server = "server/persistence" if layer == "agent/cli" else "server/base"
    return ["probes", *up_to(last_of_server, SERVER_LAYERS), *up_to(layer, AGENT_LAYERS)]


def violations(path: str) -> list[str]:
    layer = layer_of(path)
    found = []
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        if match and layer_of(match[1]) not in allowed_layers(layer):
            found.append(f"{path}:{number}: {layer} may not include {match[1]}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(line for path in sys.argv[1:] for line in violations(path)) or None)
