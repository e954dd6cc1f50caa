"""Coming from Redis 8 or Valkey: their files, `cowbell check --from`, and the way back."""

import json
import subprocess

import pytest

from harness import ServerExited, binary, contents, free_port, wait_until
from harness.peers import PEERS, REDIS_8, VALKEY, flavour_of, peer
from harness.persistence import files_in, rewrite_aof
from harness.random_commands.pools import crc64
from harness.replication import PROMPT, follow

each_peer = pytest.mark.parametrize("program", PEERS, ids=flavour_of)
USERS = {REDIS_8: ["-@array", "+vadd", "+delex"], VALKEY: ["db=0,3", "+commandlog|get"]}


def check(source, *options):
    run = subprocess.run([binary("cowbell"), "check", "--from", source, "--json", *options],
                         capture_output=True, text=True)
    assert run.returncode < 3, run.stderr
    return run.returncode, {(each["weight"], each["kind"], each["subject"]): each["detail"]
                            for each in json.loads(run.stdout)["findings"]}


def obstacles(findings):
    return {key[1:] for key in findings if key[0] == "obstacle"}


def fill_with_foreign_types(server):
    server("SET", "plain", 1)
    server.client(db=2)("ARSET", "an array", 5, "text that is long", 7, 2.5, "x")
    server("VADD", "vectors", "VALUES", 2, 1, 1, "e")
    server("VADD", "more vectors", "VALUES", 2, 1, 1, "e")


@each_peer
@pytest.mark.parametrize("in_file", [False, True], ids=["users-in-config", "aclfile"])
def test_files_that_a_peer_rewrote_start_as_they_are(start_server, tmp_path, program, in_file):
    config, users = tmp_path / "server.conf", tmp_path / "users.acl"
    users.touch()
    config.write_text(f"aclfile {users}\n" if in_file else "")
    old = start_server(program, config=config)
    old("ACL", "SETUSER", "ann", "on", ">secret", "~app:*", "+@read", "(+set ~log:*)",
        *USERS.get(flavour_of(program), ()))
    old("CONFIG", "SET", "maxmemory", "1gb", "notify-keyspace-events", "KEA")
    old("DEBUG", "CONFIG-REWRITE-FORCE-ALL")
    if in_file:
        old("ACL", "SAVE")
    old.stop()
    assert check(config)[0] == 0
    new = start_server(binary(), config=config)
    assert new("CONFIG", "GET", "maxmemory")[1] == b"1073741824"
    client = new.client()
    client("AUTH", "ann", "secret")
    assert client.pipeline([("GET", "app:1"), ("SET", "log:1", 1)]) == [None, "OK"]
    assert client.reply("SET", "app:1", 1).startswith("NOPERM")


def test_auxiliary_data_of_a_module_is_left_out(start_cowbell, tmp_path):
    module = b"\x81" + (0xbde72da2bb1eb400).to_bytes(8, "big")
    items = b"\x02\x02" + b"\x01\x07" + b"\x03" + bytes(4) + b"\x04" + bytes(8) + b"\x05\x02hi\x00"
    auxiliary = b"\xf7" + module + items
    body = b"REDIS0012" + auxiliary + b"\xfe\x00\x00\x01k\x01v" + auxiliary + b"\xff"
    (tmp_path / "dump.rdb").write_bytes(body + crc64(body))
    status, findings = check(tmp_path / "dump.rdb")
    assert (status, list(findings)) == (0, [("note", "module", "vectorset")])
    server = start_cowbell(dir=tmp_path)
    assert server("GET", "k") == b"v" and "vectorset" in server.log()


@pytest.mark.parametrize("command, named", [(["ARSET", "k1", 0, 1], "array"),
                                            (["VADD", "k1", "VALUES", 1, 1, "e"], "vectorset")])
def test_a_key_of_another_type_is_refused_by_name(start_server, start_cowbell, command, named):
    old = start_server(peer(REDIS_8))
    old(*command)
    old("SAVE")
    old.stop()
    with pytest.raises(ServerExited, match=f'key "k1" in database 0: its type is {named}'):
        start_cowbell(dir=old.dir)


@each_peer
def test_a_server_that_uses_only_the_core_passes_the_check(start_server, tmp_path, program):
    server = start_server(program, requirepass="hunter2")
    server.shared.pipeline([("SET", "k", 1), ("XADD", "s", "*", 1, 1), ("CLIENT", "ID")])
    (tmp_path / "password").write_text("hunter2\n")
    status, findings = check(server.url, "--password-file", tmp_path / "password")
    assert (status, obstacles(findings)) == (0, set())
    assert "hunter2" not in str(findings)


def test_the_check_of_a_server_lists_what_is_in_the_way_and_changes_nothing(start_server):
    server = start_server(peer(REDIS_8), propagation_error_behavior="panic", activerehashing="no")
    fill_with_foreign_types(server)
    server("ACL", "SETUSER", "ann", ">hunter2", "+@array")
    before = server("DEBUG", "DIGEST"), server.info()["rdb_changes_since_last_save"]
    status, findings = check(server.url)
    assert (status, obstacles(findings)) == (1, {
        ("command", "arset"), ("command", "vadd"), ("type", "array"), ("type", "vectorset"),
        ("directive", "propagation-error-behavior")})
    assert findings["obstacle", "type", "array"] == '1 key(s), such as "an array" in database 2'
    assert {("note", "acl", "ann +@array"), ("note", "directive", "activerehashing")} < {*findings}
    assert (server("DEBUG", "DIGEST"), server.info()["rdb_changes_since_last_save"]) == before


def test_the_check_names_a_cluster_and_what_it_was_not_allowed_to_see(start_redis):
    node = start_redis(cluster_enabled="yes", cluster_port=free_port())
    assert obstacles(check(node.url)[1]) == {("cluster", "cluster-enabled")}
    server = start_redis()
    server("ACL", "SETUSER", "default", "-config")
    status, findings = check(server.url)
    assert (status, list(findings)) == (2, [("unchecked", "directive", "CONFIG")])


@pytest.mark.parametrize("appendonly", ["no", "yes"])
def test_the_check_of_files_lists_all_that_is_in_the_way(start_server, tmp_path, appendonly):
    server = start_server(peer(REDIS_8), appendonly=appendonly)
    fill_with_foreign_types(server)
    server("SAVE")
    server.stop()
    config = tmp_path / "redis.conf"
    (tmp_path / "users.acl").write_text("user ann on >hunter2 +get (+nosuch ~*)\n")
    config.write_text(f"dir {server.dir}\r\nloadmodule /search.so\nAppendOnly {appendonly}\n"
                      f"aclfile {tmp_path}/users.acl\ncluster-enabled yes\n")
    before = files_in(server.dir)
    status, findings = check(config)
    data = ({("command", "arset"), ("command", "vadd")} if appendonly == "yes"
            else {("type", "array"), ("type", "vectorset")})
    assert (status, obstacles(findings)) == (1, data | {
        ("directive", f"{config}:2"), ("directive", f"{config}:5"), ("acl", "ann +nosuch")})
    assert findings.get(("obstacle", "type", "vectorset"), "2 key").startswith("2 key")
    assert data <= obstacles(check(f"file://{server.dir}")[1])
    assert files_in(server.dir) == before and "hunter2" not in str(findings)


@pytest.mark.parametrize("way", ["rdb", "aof", "migrate", "replica"])
def test_field_ttls_go_back_to_valkey(start_server, start_cowbell, way):
    options = {"appendonly": "yes"} if way == "aof" else {}
    source = start_cowbell(rdb_format="redis" if way == "replica" else "valkey", **options,
                           **PROMPT)
    source("HSETEX", "h", "PXAT", 1 << 42, "FIELDS", 1, "timed", 1)
    source("HSET", "h", "lasting", 2)
    source("XADD", "s", "1-1", "f", "v")
    source("XGROUP", "CREATE", "s", "g", 0)
    source("XREADGROUP", "GROUP", "g", "", "STREAMS", "s", ">")
    expected = contents(source)
    source("XNACK", "s", "g", "FAIL", "IDS", 1, "1-1")  # It arrives as the consumer ""'s.
    if way in ("rdb", "aof"):
        source("SAVE") if way == "rdb" else rewrite_aof(source)
        source.stop()
        target = start_server(peer(VALKEY), dir=source.dir, **options)
    elif way == "migrate":
        target = start_server(peer(VALKEY))
        source("MIGRATE", "127.0.0.1", target.port, "", 0, 60_000, "KEYS", "h", "s")
    else:
        target = follow(start_server(peer(VALKEY)), source)
    assert contents(target) == expected


@pytest.mark.parametrize("setting", ["no", "yes"])
@pytest.mark.parametrize("diskless", ["no", "yes"])
def test_a_sync_leaves_no_file_without_persistence(start_cowbell, setting, diskless):
    primary = start_cowbell(rdb_del_sync_files=setting, repl_diskless_sync=diskless, **PROMPT)
    primary("SET", "secret", 1)
    replica = follow(start_cowbell(rdb_del_sync_files=setting), primary)
    assert replica("GET", "secret") == b"1" and "no effect" not in replica.log()
    wait_until(lambda: [*primary.dir.iterdir(), *replica.dir.iterdir()] == [], "the files to go")
