"""The check that includes follow the layers."""

import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.parametrize("path, header, allowed", [
    ("server/commands/keys.cc", "server/store/keyspace/entry.h", True),
    ("server/app/main.cc", "server/net/loop.h", True),
    ("server/store/keyspace/entry.cc", "server/core/call.h", False),
    ("server/store/table/bucket.h", "server/store/keyspace/entry.h", False),
    ("common/log.cc", "../server/net/loop.h", False),
    ("server/net/loop.cc", "agent/model/save.h", False),
    ("server/unlisted/file.cc", "common/log.h", False),
    ("agent/model/save.cc", "common/log.h", True),
    ("agent/model/save.cc", "server/store/keyspace/entry.h", False),
    ("agent/sources/proc.cc", "agent/model/save.h", False),
    ("probes/fork.bpf.c", "probes/common/maps.h", True),
    ("probes/common/maps.h", "agent/model/save.h", False),
    ("agent/cli/check.cc", "server/formats/check.h", True),
    ("agent/cli/check.cc", "server/core/call.h", False),
    ("agent/daemon/daemon.cc", "server/formats/check.h", False),
    ("server/formats/aof/replay.cc", "server/formats/rdb/loader.h", True),
    ("server/formats/rdb/loader.cc", "server/formats/aof/replay.h", False),
    ("server/formats/io/input.cc", "server/formats/snapshot.h", False),
    ("server/commands/keys.cc", "server/features/acl/user.h", False),
    ("server/features/acl/acl.cc", "server/commands/support/scan.h", False),
    ("server/features/replication/replicas.cc", "server/features/persistence/saver.h", True),
    ("server/features/persistence/saver.cc", "server/features/replication/replicas.h", False),
    ("server/features/unlisted/file.cc", "server/core/call.h", False),
    ("server/net/connection.cc", "server/features/acl/acl.h", False),
])
def test_layers(tmp_path, path, header, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f'#include "{header}"\n')
    run = subprocess.run([sys.executable, ROOT / "scripts/check_layers.py", path], cwd=tmp_path,
                         capture_output=True, text=True)
    assert (run.returncode == 0) == allowed
    assert (header in run.stderr) != allowed
