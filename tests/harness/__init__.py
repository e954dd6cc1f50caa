"""What the tests of whole processes share: servers, a RESP client and ways to wait and compare."""

from harness.client import Client, ReplyError, parse_info
from harness.contents import Stored, contents
from harness.places import ROOT, binary, build_folder, free_port, redis_binary
from harness.resp import (BigNumber, Double, Error, Map, Null, Push, Set, Status, Verbatim,
                          encode)
from harness.server import Server, ServerExited
from harness.waiting import wait_until

__all__ = [
    "ROOT", "BigNumber", "Client", "Double", "Error", "Map", "Null", "Push", "ReplyError",
    "Server", "ServerExited", "Set", "Status", "Stored", "Verbatim", "binary", "build_folder",
    "contents", "encode", "free_port", "parse_info", "redis_binary", "wait_until",
]
