"""Sample data in every encoding, and ways to drive saves and look at their files."""

import os
import resource
import shutil
from pathlib import Path
from typing import Any

from harness.contents import contents
from harness.resp import Argument, Error
from harness.server import Server
from harness.waiting import wait_until

NEWER_PEERS = [Path(path) for path in os.environ.get("COWBELL_PEERS", "").split(":") if path]
YEAR_2100_MS = 4_102_444_800_000
LIBRARY = "#!lua name=sample\nredis.register_function('answer', function() return 42 end)"
# So low that a small file holds the large encodings too.
SMALL_LIMITS = {
    "hash_max_listpack_entries": 4, "zset_max_listpack_entries": 4, "set_max_intset_entries": 4,
    "list_max_listpack_size": 4, "stream_node_max_entries": 4}

_SAMPLE = f"""
SET text hello
SET int8 -7
SET int16 30000
SET int32 -2000000000
SET int64 9000000000000
SET padded 007
SET compressible {"ab" * 200}
SET timed value PXAT {YEAR_2100_MS}
RPUSH list:small a 1
RPUSH list:large a -1 4000 70000 9000000 5000000000 {"x" * 300} b c d
SADD set:integers 1 -70000 5000000000
SADD set:small a b 3
SADD set:large {"y" * 70} a b c 1 2
ZADD zset:small 1 a 2.5 b -inf c
ZADD zset:large 1 a 0.1 b inf c -3e200 d 1 e 7 {"z" * 70}
HSET hash:small a 1 b two
HSET hash:large a 1 b 2 c 3 d 4 e {"v" * 70}
PEXPIREAT hash:large {YEAR_2100_MS + 1}
PFADD hyperloglog a b c
GEOADD places 13.4 52.5 berlin 2.35 48.86 paris
XADD stream 1-1 a 1
XADD stream 1-2 a 2
XADD stream 2-0 b 3 c 4
XADD stream 3-0 a 5
XADD stream 4-0 a 6
XADD stream 5-0 a 7
XGROUP CREATE stream readers 0
XGROUP CREATE stream unused $
XREADGROUP GROUP readers first COUNT 2 STREAMS stream >
XREADGROUP GROUP readers second COUNT 1 STREAMS stream >
XGROUP CREATECONSUMER stream readers idle
XACK stream readers 1-1
XDEL stream 4-0
XGROUP CREATE stream:empty readers $ MKSTREAM
SELECT 9
SET text elsewhere
SELECT 0
"""
_FIELD_TTLS = f"""
HSET timed:small a 1 b 2
HPEXPIREAT timed:small {YEAR_2100_MS} FIELDS 1 a
HSET timed:large a 1 b 2 c 3 d 4 e 5
HPEXPIREAT timed:large {YEAR_2100_MS + 5} FIELDS 2 a b
HPEXPIREAT timed:large {YEAR_2100_MS} FIELDS 1 e
"""


def fill_with_sample(server: Server, field_ttls: bool = False) -> None:
    lines = (_SAMPLE + (_FIELD_TTLS if field_ttls else "")).splitlines()
    commands: list[list[Argument]] = [[*line.split()] for line in lines if line]
    commands += [["SET", b"\0\xff\r\n", b""], ["FUNCTION", "LOAD", LIBRARY]]
    replies = server.shared.pipeline(commands)
    assert not [reply for reply in replies if isinstance(reply, Error)], replies


def everything(server: Server) -> dict[Any, Any]:
    """Its keys, and the source of its function libraries."""
    libraries = sorted(library[-1] for library in server("FUNCTION", "LIST", "WITHCODE"))
    return {**contents(server), "libraries": libraries}


def wait_for_children(server: Server) -> dict[str, Any]:
    """Returns INFO, once no save or rewrite is running or waiting."""
    def idle_info() -> dict[str, Any]:
        info = server.info("persistence")
        busy = ("rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled")
        return {} if any(info[name] for name in busy) else info

    return wait_until(idle_info, "saves and rewrites to end")


def rewrite_aof(server: Server) -> None:
    server("BGREWRITEAOF")
    assert wait_for_children(server)["aof_last_bgrewrite_status"] == "ok"


def aof_files(server: Server) -> list[Path]:
    """Those that the manifest lists: the base, then the increments."""
    folder = server.dir / "appendonlydir"
    lines = (folder / "appendonly.aof.manifest").read_text().splitlines()
    return [folder / line.split()[1] for line in lines]


def kept_snapshots(server: Server) -> list[dict[str, Any]]:
    def text(word: Any) -> Any:
        return word.decode() if isinstance(word, bytes) else word

    return [dict(zip(map(text, kept[::2]), map(text, kept[1::2])))
            for kept in server("SNAPSHOT", "LIST")]


def limit_file_size(server: Server, size: int) -> None:
    """Writes past that size fail, as on a full disk."""
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def files_in(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


def start_on_copy(server: Server, source: Path) -> Server:
    """Starts it on a copy of an RDB file or of an AOF's folder."""
    if source.is_dir():
        shutil.copytree(source, server.dir / "appendonlydir")
        return server.start(appendonly="yes")
    shutil.copyfile(source, server.dir / "dump.rdb")
    return server.start()
