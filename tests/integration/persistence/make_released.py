"""Has a released server store the sample data in each of its formats, into released/.

    PYTHONPATH=tests python3 tests/integration/persistence/make_released.py PROGRAM COMMIT
"""

import shutil
import sys
from pathlib import Path

from harness import Server
from harness.persistence import SMALL_LIMITS, fill_with_sample, rewrite_aof


def store(program: str, name: str, field_expiry: bool, preamble: str) -> None:
    with Server(program, appendonly="yes", aof_use_rdb_preamble=preamble, **SMALL_LIMITS) as server:
        fill_with_sample(server, field_expiry)
        rewrite_aof(server)
        server("APPEND", "text", " after the base")
        server("SAVE")
        server.stop()
        shutil.copytree(server.dir, Path(__file__).with_name("released") / name)


if __name__ == "__main__":
    released, commit = sys.argv[1:]
    store(released, f"{commit}-rdb-10", False, "yes")
    store(released, f"{commit}-rdb-12", True, "yes")
    store(released, f"{commit}-commands", True, "no")
