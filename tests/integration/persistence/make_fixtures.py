"""Has each server that is named save the sample data, into fixtures/ and the RDB fuzzer's seeds.

    PYTHONPATH=tests python3 tests/integration/persistence/make_fixtures.py PROGRAM...
"""

import shutil
import sys
from pathlib import Path

from harness import ROOT, Server
from harness.persistence import SMALL_LIMITS, fill_with_sample


def make_fixture(program: str) -> None:
    with Server(program, appendonly="yes", **SMALL_LIMITS) as server:
        info = server.info("server")
        vendor = info.get("server_name", "redis")
        name = f"{vendor}-{info[f'{vendor}_version']}"
        fill_with_sample(server, field_ttls=True)
        server("SAVE")
        server.stop()
        folder = Path(__file__).with_name("fixtures") / name
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(server.dir, folder)
        shutil.copyfile(folder / "dump.rdb", ROOT / "tests/fuzz/seeds/rdb_fuzzer" / name)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        make_fixture(argument)
