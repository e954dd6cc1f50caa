"""Fails if a file includes a header that its layer may not use. Takes the files as arguments."""

import re
import sys
from pathlib import Path

# Each folder may include itself and those before it.
SERVER_LAYERS = ["common"] + [
    f"server/{name}" for name in
    "store/memory store/table store/types store/keyspace formats config core commands features "
    "net app".split()
]
AGENT_LAYERS = ["common", "probes"] + [
    f"agent/{name}" for name in "sources model watch tuner outputs daemon cli profile".split()
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]((?:common|server|agent|probes|tests|\.\.)/[^">]+)')


def layer_of(path: str) -> str:
    """The listed folder that holds it, or else its own folder."""
    listed = (layer for layer in SERVER_LAYERS + AGENT_LAYERS if path.startswith(layer + "/"))
    return max(listed, key=len, default=str(Path(path).parent))


def up_to(layer: str, layers: list[str]) -> list[str]:
    return layers[:layers.index(layer) + 1] if layer in layers else []


def allowed_layers(layer: str) -> list[str]:
    if layer == "probes":
        return ["probes"]
    # `cowbell check` reads data files with the server's own code.
    formats = up_to("server/formats", SERVER_LAYERS) if layer == "agent/cli" else []
    return up_to(layer, SERVER_LAYERS) + up_to(layer, AGENT_LAYERS) + formats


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
