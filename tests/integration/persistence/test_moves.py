"""Files and payloads to and from Redis 7.0, each of COWBELL_PEERS, and what older servers wrote."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import ServerExited, binary, contents, redis_binary
from harness.contents import drop_from_groups
from harness.persistence import (LIBRARY, NEWER_PEERS, SMALL_LIMITS, everything, files_in,
                                 fill_with_sample, rewrite_aof, start_on_copy)
from harness.random_commands import random_writes
from harness.random_commands.templates import DATA, NEWER

PEERS = [redis_binary(), *NEWER_PEERS]
FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = Path(__file__).with_name("released")
FORMS = {
    "rdb": {},
    "aof": {"appendonly": "yes"},
    "aof-of-commands": {"appendonly": "yes", "aof_use_rdb_preamble": "no"},
}
each_peer = pytest.mark.parametrize("peer", PEERS, ids=lambda path: path.name)
each_form = pytest.mark.parametrize("form", FORMS)


def fill_and_store(server, form, field_ttls):
    """Returns the file or folder. An AOF gets data both in its base and in its increment."""
    families = [*DATA, *NEWER] if field_ttls else [*DATA]
    seed = 10 * list(FORMS).index(form)
    server.shared.pipeline(random_writes(seed, 3000, families))
    fill_with_sample(server, field_ttls)
    if form == "rdb":
        server("SAVE")
        return server.dir / "dump.rdb"
    rewrite_aof(server)
    server.shared.pipeline(random_writes(seed + 1, 1000, families))
    server("FUNCTION", "LOAD", "REPLACE", LIBRARY)
    return server.dir / "appendonlydir"


def assert_same(found, expected, peer, form):
    if peer in NEWER_PEERS and form != "rdb":  # Redis 8 caps it as it runs a command.
        for keys in (found, expected):
            drop_from_groups(keys, "entries_read")
    assert found == expected


@each_peer
@each_form
def test_moving_in(start_server, start_cowbell, peer, form):
    source = start_server(peer, **FORMS[form], **SMALL_LIMITS)
    stored = fill_and_store(source, form, field_ttls=peer != redis_binary())
    # Redis 7.0 does not log how many entries a group has read, so its files lack a little.
    expected = everything(source.restart())
    source.stop()
    assert_same(everything(start_on_copy(start_cowbell(start=False), stored)), expected, peer, form)


@each_peer
@each_form
def test_moving_out(start_server, start_cowbell, peer, form):
    source = start_cowbell(**FORMS[form], **SMALL_LIMITS)
    # Valkey has its own RDB format for TTLs on fields, but takes the same commands.
    field_ttls = peer != redis_binary() and (
        "valkey" not in peer.name or form == "aof-of-commands")
    stored = fill_and_store(source, form, field_ttls)
    expected = everything(source)
    source.stop()

    checker = peer.with_name("redis-check-rdb" if form == "rdb" else "redis-check-aof")
    subprocess.run([checker, stored if form == "rdb" else stored / "appendonly.aof.manifest"],
                   check=True)
    loaded = start_on_copy(start_server(peer, start=False), stored)
    assert_same(everything(loaded), expected, peer, form)


@each_form
def test_a_restart_keeps_every_type(start_cowbell, form):
    server = start_cowbell(**FORMS[form])
    fill_and_store(server, form, field_ttls=True)
    expected = everything(server)
    assert everything(server.restart(kill=True)) == expected
    assert server("FCALL", "answer", 0) == 42


@each_peer
@pytest.mark.parametrize("outward", [False, True], ids=["in", "out"])
def test_migrate(start_server, peer, outward):
    programs = [binary(), peer] if outward else [peer, binary()]
    source, target = (start_server(program, **SMALL_LIMITS) for program in programs)
    fill_with_sample(source, peer != redis_binary() and not (outward and "valkey" in peer.name))
    source.client(db=9)("FLUSHDB")
    expected = contents(source)
    source("MIGRATE", "127.0.0.1", target.port, "", 0, 60_000, "KEYS", *source("KEYS", "*"))
    assert source("DBSIZE") == 0
    moved = contents(target)
    assert moved.keys() == expected.keys()
    for key, stored in expected.items():
        assert moved[key][:2] == stored[:2]
        # The expiry time travels as a time to live.
        assert (moved[key].expiry or 0) == pytest.approx(stored.expiry or 0, abs=60_000)


@pytest.mark.parametrize("part", ["dump.rdb", "appendonlydir"])
@pytest.mark.parametrize("fixture", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_files_of_newer_servers(start_cowbell, cowbell, fixture, part):
    fill_with_sample(cowbell, field_ttls=True)
    loaded = start_on_copy(start_cowbell(start=False), fixture / part)
    assert everything(loaded) == everything(cowbell)


@pytest.mark.parametrize("part", ["dump.rdb", "appendonlydir"])
@pytest.mark.parametrize("fixture", sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def test_files_of_earlier_releases(start_cowbell, cowbell, fixture, part):
    fill_with_sample(cowbell, field_ttls="rdb-10" not in fixture.name)
    cowbell("APPEND", "text", " after the base")
    loaded = start_on_copy(start_cowbell(start=False), fixture / part)
    assert everything(loaded) == everything(cowbell)


def test_only_ttls_on_fields_raise_the_version(cowbell):
    def signature_after(*command):
        cowbell(*command)
        cowbell("SAVE")
        return (cowbell.dir / "dump.rdb").read_bytes()[:9]

    assert signature_after("HSET", "hash", "field", 1) == b"REDIS0010"
    assert signature_after("HEXPIRE", "hash", 1000, "FIELDS", 1, "field") == b"REDIS0012"
    assert signature_after("HPERSIST", "hash", "FIELDS", 1, "field") == b"REDIS0010"


@pytest.mark.parametrize("records, complaint", [
    (b"REDIS0010\x07\x03key\x81" + bytes.fromhex("45e25238df912c00"),
     'key "key" in database 0: its type is ReJSON-RL, of a module'),
    (b"REDIS0014\x1c\x03key", 'key "key" in database 0: its type is array'),
    (b"VALKEY080\x18\x03key", "its type, 24 in Valkey's numbering"),
    (b"REDIS0015", 'its format is "REDIS0015"'),
    (b"REDIS0010\xfe\x20", "it uses database 32, but `databases` is 16"),
])
def test_what_cannot_be_held_is_refused_by_name(start_cowbell, records, complaint):
    server = start_cowbell(start=False, save="1 0")
    (server.dir / "dump.rdb").write_bytes(records + b"\xff" + bytes(8))
    before = files_in(server.dir)
    with pytest.raises(ServerExited) as refusal:
        server.start()
    assert complaint in str(refusal.value)
    assert files_in(server.dir) == before


@pytest.mark.public_data
def test_public_samples_load_as_in_redis(start_cowbell, start_redis):
    folder = os.environ.get("COWBELL_RDB_SAMPLES")
    if not folder:
        pytest.skip("COWBELL_RDB_SAMPLES does not name a folder of RDB files from older servers")
    paths = sorted(Path(folder).glob("*.rdb"))
    assert paths
    for path in paths:
        ours, theirs = start_cowbell(start=False), start_redis(start=False)
        if "module" in path.name:
            with pytest.raises(ServerExited, match="Cowbell has no modules"):
                start_on_copy(ours, path)
            continue
        expected = contents(start_on_copy(theirs, path))
        assert contents(start_on_copy(ours, path)) == expected, path.name
        ours("DEBUG", "RELOAD")
        assert contents(ours) == expected, path.name
        ours.kill()
        theirs.kill()
