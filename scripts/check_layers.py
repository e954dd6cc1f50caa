"""Fails if a file includes a header that its layer may not use. Takes the files as arguments."""

import re
import sys
from pathlib import Path


def folders(parent: str, names: str) -> list[str]:
    return [f"{parent}/{name}" for name in names.split()]


# Each folder may include itself and those before it. A subfolder that is not listed is part of the
# folder that holds it.
STORE = folders("server/store", "memory table types keyspace")
FORMATS = folders("server/formats", "io resp rdb aof") + ["server/formats"]
CORE = ["common"] + STORE + FORMATS + folders("server", "config core")
FEATURES = folders("server/features", "pubsub clients acl diagnostics info keystats scripting "
                                      "persistence replication migration admin")
SERVER_LAYERS = CORE + ["server/commands"] + FEATURES + folders("server", "net app")
AGENT_LAYERS = ["common", "probes"] + folders(
    "agent", "sources model watch tuner outputs daemon cli profile")

# Those that may include less, or more, than their place allows.
EXCEPTIONS = {
    "probes": ["probes"],
    "server/net": CORE + ["server/net"],
    # `cowbell check` reads data files and configurations with the server's own code.
    "agent/cli": AGENT_LAYERS[:AGENT_LAYERS.index("agent/cli") + 1]
    + CORE[:CORE.index("server/core")],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]((?:common|server|agent|probes|tests|\.\.)/[^">]+)')


def layer_of(path: str) -> str:
    """The listed folder that holds it, or else its own folder."""
    listed = (layer for layer in SERVER_LAYERS + AGENT_LAYERS if path.startswith(layer + "/"))
    return max(listed, key=len, default=str(Path(path).parent))


def up_to(layer: str, layers: list[str]) -> list[str]:
    return layers[:layers.index(layer) + 1] if layer in layers else []


def allowed_layers(layer: str) -> list[str]:
    if layer in FEATURES:
        return CORE + up_to(layer, FEATURES)
    return EXCEPTIONS.get(layer) or up_to(layer, SERVER_LAYERS) + up_to(layer, AGENT_LAYERS)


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
