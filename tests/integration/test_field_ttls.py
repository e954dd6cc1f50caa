"""TTLs on hash fields. Each of COWBELL_PEERS is held to the same replies."""

import pytest

from harness import binary, wait_until
from harness.persistence import NEWER_PEERS, YEAR_2100_MS

LATER_MS = YEAR_2100_MS + 1000


@pytest.fixture(params=[binary(), *NEWER_PEERS], ids=lambda path: path.name)
def program(request):
    return request.param


@pytest.fixture(params=[1, 128], ids=["large", "compact"])
def server(request, start_server, program):
    started = start_server(program, hash_max_listpack_entries=request.param)
    started("HSET", "hash", "a", 1, "b", 2, "c", 3)
    return started


def on(server, command, *options, fields):
    return server(command, "hash", *options, "FIELDS", len(fields), *fields)


def test_conditions_compare_with_the_ttl_that_a_field_has(server):
    assert on(server, "HPEXPIREAT", YEAR_2100_MS, fields="az") == [1, -2]
    assert on(server, "HPEXPIREAT", LATER_MS, "LT", fields="ab") == [0, 1]
    assert on(server, "HPEXPIREAT", LATER_MS, "GT", fields="abc") == [1, 0, 0]
    assert on(server, "HPEXPIREAT", YEAR_2100_MS, "XX", fields="bc") == [1, 0]
    assert on(server, "HPEXPIREAT", YEAR_2100_MS, "NX", fields="a") == [0]
    assert on(server, "HPEXPIRETIME", fields="abcz") == [LATER_MS, YEAR_2100_MS, -1, -2]
    assert on(server, "HPERSIST", fields="acz") == [1, -1, -2]


def test_a_new_value_loses_the_ttl_and_an_increment_keeps_it(server):
    on(server, "HPEXPIREAT", YEAR_2100_MS, fields="ab")
    server("HSET", "hash", "a", 5)
    server("HINCRBY", "hash", "b", 5)
    assert on(server, "HPEXPIRETIME", fields="ab") == [-1, YEAR_2100_MS]


def test_a_hash_goes_with_its_last_field_though_nobody_reads_it(server):
    assert on(server, "HPEXPIREAT", 1, fields="a") == [2]
    assert on(server, "HPEXPIRE", 50, fields="bc") == [1, 1]
    wait_until(lambda: server("DBSIZE") == 0)


def test_commands_that_also_get_or_set(server):
    assert on(server, "HGETEX", "PXAT", YEAR_2100_MS, fields="abz") == [b"1", b"2", None]
    assert on(server, "HGETEX", "PERSIST", fields="b") == [b"2"]
    assert server("HSETEX", "hash", "FNX", "FIELDS", 2, "a", 7, "d", 7) == 0
    assert server("HSETEX", "hash", "FXX", "KEEPTTL", "FIELDS", 1, "a", 8) == 1
    assert server("HSETEX", "hash", "PXAT", LATER_MS, "FIELDS", 1, "d", 9) == 1
    assert on(server, "HPEXPIRETIME", fields="abd") == [YEAR_2100_MS, -1, LATER_MS]
    assert on(server, "HGETDEL", fields="abcdz") == [b"8", b"2", b"3", b"9", None]
    assert server("EXISTS", "hash") == 0
