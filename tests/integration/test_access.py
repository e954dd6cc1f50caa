"""AUTH, HELLO, RESET and access control lists."""

import hashlib
import shlex
import socket

import pytest

from harness import Client, Error, ServerExited

SECRET_HASH = hashlib.sha256(b"secret").hexdigest()

# Each line gets the same reply from both servers.
DIALOGUE = f"""
AUTH a
AUTH a b
AUTH a b c
AUTH default anything
HELLO 4
HELLO x
HELLO 2 AUTH a
HELLO 2 SETNAME "a b"
HELLO 2 AUTH nobody x
ACL WHOAMI
ACL CAT
ACL CAT nothing
ACL CAT a b
ACL GENPASS 0
ACL GENPASS 4097
ACL LOAD
ACL SAVE
ACL GETUSER nobody
ACL GETUSER default
ACL SETUSER "a b"
ACL SETUSER u
ACL GETUSER u
ACL SETUSER u on >secret ~a* %R~b* %W~c* %RW~d* %W~b* &news.* +get
ACL GETUSER u
ACL LIST
ACL USERS
ACL SETUSER u off nonsense
ACL SETUSER u +nothing
ACL SETUSER u +@nothing
ACL SETUSER u +config|nothing
ACL SETUSER u +config|get|x
ACL SETUSER u +select|
ACL SETUSER u -select|1
ACL SETUSER u %X~a
ACL SETUSER u "~a b"
ACL SETUSER u allkeys ~a
ACL SETUSER u allchannels &a
ACL SETUSER u <other
ACL SETUSER u #abc
ACL SETUSER u #{SECRET_HASH.upper()}
ACL SETUSER u (+get ~x
ACL SETUSER u "(+get on)"
ACL GETUSER u
ACL SETUSER u (+set %W~w*) "(+ping &x)" !{SECRET_HASH} nopass
ACL GETUSER u
ACL LIST
ACL SETUSER u +select|1 +config|get +publish +psubscribe +subscribe +mset +rename
ACL DRYRUN nobody GET a
ACL DRYRUN u nothing
ACL DRYRUN u GET
ACL DRYRUN u GET a
ACL DRYRUN u GET c
ACL DRYRUN u DEL a
ACL DRYRUN u SET w 1
ACL DRYRUN u SET w 1 GET
ACL DRYRUN u SET a 1
ACL DRYRUN u MSET a 1 x 2
ACL DRYRUN u RENAME c a
ACL DRYRUN u RENAME a c
ACL DRYRUN u SELECT 1
ACL DRYRUN u SELECT 2
ACL DRYRUN u CONFIG GET port
ACL DRYRUN u CONFIG SET port 1
ACL DRYRUN u PUBLISH news.today x
ACL DRYRUN u PUBLISH other x
ACL DRYRUN u SUBSCRIBE news.a other
ACL DRYRUN u PSUBSCRIBE news.*
ACL DRYRUN u PSUBSCRIBE news.a*
ACL DRYRUN u HELLO
ACL SETUSER u clearselectors +multi +exec +eval
AUTH u x
GET a
GET x
DEL a
CONFIG SET hz 10
PUBLISH other x
MULTI
GET x
EXEC
EVAL "return redis.pcall('del', 'a')" 0
EVAL "return redis.pcall('get', 'x')" 0
EVAL "return redis.pcall('publish', 'other', 'x')" 0
EVAL "return {{redis.acl_check_cmd('get', 'a'), redis.acl_check_cmd('get', 'x')}}" 0
EVAL "return 1" 1 x
RESET
ACL WHOAMI
ACL SETUSER u reset
ACL GETUSER u
AUTH u x
ACL DELUSER u default
ACL DELUSER u nobody
ACL LOG 0
ACL LOG x
ACL LOG RESET
"""


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(cowbell, reference, protocol):
    commands = [shlex.split(line) for line in DIALOGUE.strip().splitlines()]
    ours, theirs = (server.client(protocol).pipeline(commands) for server in (cowbell, reference))
    differences = [row for row in zip(commands, ours, theirs) if repr(row[1]) != repr(row[2])]
    assert differences == []


def sign_in(server, *rules, name="u"):
    server("ACL", "SETUSER", name, "on", ">secret", *rules)
    client = server.client()
    client("AUTH", name, "secret")
    return client


def test_requirepass(start_either):
    server = start_either(requirepass="secret")
    client = server.client(auth=False)
    assert client.reply("GET", "a") == "NOAUTH Authentication required."
    assert client.reply("HELLO", 3).startswith("NOAUTH HELLO")
    assert client.reply("AUTH", "wrong").startswith("WRONGPASS")
    assert client("HELLO", 3, "AUTH", "default", "secret", "SETNAME", "me")[b"proto"] == 3
    assert client("CLIENT", "GETNAME") == b"me"
    client("RESET")
    assert client.reply("PING").startswith("NOAUTH")
    server("CONFIG", "SET", "requirepass", "")
    assert client("PING") == "PONG"
    server("CONFIG", "SET", "requirepass", "other")
    assert server.client(auth=False).reply("AUTH", "secret").startswith("WRONGPASS")


def test_a_failed_config_set_leaves_the_default_users_password(cowbell, reference):
    cowbell("ACL", "SETUSER", "default", ">secret")
    assert "failed" in cowbell.shared.reply("CONFIG", "SET", "requirepass", "x",
                                            "port", reference.port)
    assert cowbell("ACL", "GETUSER", "default")[3] == [SECRET_HASH.encode()]


def test_a_transaction_is_checked_again_when_it_runs(either):
    client = sign_in(either, "+@all", "~*")
    client.pipeline([["MULTI"], ["SET", "a", 1], ["SET", "b", 1]])
    either("ACL", "SETUSER", "u", "resetkeys", "~b")
    denied, done = client("EXEC")
    assert denied.endswith("no permission to touch the specified keys") and done == "OK"
    assert either("EXISTS", "a", "b") == 1


def test_deleting_a_user_closes_its_connections(either):
    client = sign_in(either, "+@all")
    either("ACL", "DELUSER", "u")
    assert client.is_closed_by_server()


def test_a_user_that_deletes_itself_gains_nothing_in_the_rest_of_its_transaction(cowbell):
    client = sign_in(cowbell, "+@all", "~mine")
    script = "return redis.call('set', 'theirs', 1)"
    client.pipeline([["MULTI"], ["ACL", "DELUSER", "u"], ["EVAL", script, 0], ["EXEC"]])
    assert client.is_closed_by_server()
    assert cowbell("DBSIZE") == 0


def test_losing_a_channel_closes_its_subscribers(either):
    losing, keeping = (sign_in(either, "+@all", "&a", "&b") for _ in range(2))
    losing("SUBSCRIBE", "a")
    keeping("SUBSCRIBE", "b")
    either("ACL", "SETUSER", "u", "resetchannels", "&b")
    assert losing.is_closed_by_server()
    assert either("PUBLISH", "b", "x") == 1


def test_sort_cannot_read_keys_that_the_user_cannot(either):
    client = sign_in(either, "+@all", "~mine")
    client("RPUSH", "mine", 1)
    for option in ("BY", "GET"):
        assert client.reply("SORT", "mine", option, "theirs*") == (
            f"ERR {option} option of SORT denied due to insufficient ACL permissions.")
    either("ACL", "SETUSER", "u", "%R~*")
    assert client("SORT", "mine", "GET", "theirs*") == [None]


def test_denials_are_logged_and_grouped(either):
    client = sign_in(either, "+get", "+multi", "+exec", "+eval", "~a")
    client.pipeline([["GET", "b"], ["SET", "a", 1], ["GET", "b"], ["AUTH", "x", "hunter2"],
                     ["EVAL", "redis.call('get', 'c')", 0], ["MULTI"], ["GET", "d"]])
    log = either.client(3)("ACL", "LOG")
    fields = (b"count", b"reason", b"context", b"object", b"username")
    assert [[entry[field] for field in fields] for entry in log] == [
        [1, b"key", b"multi", b"d", b"u"], [1, b"key", b"lua", b"c", b"u"],
        [1, b"auth", b"toplevel", b"AUTH", b"x"], [2, b"key", b"toplevel", b"b", b"u"],
        [1, b"command", b"toplevel", b"set", b"u"]]
    assert "hunter2" not in repr(log)


@pytest.mark.parametrize("rules", [
    "+@all -@dangerous +info", "-@all +@read -get +select|3 +config -config|set",
    "+config|get -config +client -client|kill +@admin", "+get -@string +get +@write -@slow"])
def test_command_rules_mean_what_they_mean_in_redis_and_so_does_their_description(
        cowbell, reference, rules):
    for server in (cowbell, reference):
        server("ACL", "SETUSER", "u", "~*", "&*", *rules.split())
    described = cowbell.client(3)("ACL", "GETUSER", "u")[b"commands"]
    cowbell("ACL", "SETUSER", "copy", "~*", "&*", *described.split())
    tries = [command[0].split(b"|") for top in reference("COMMAND") for command in top[9] or [top]]
    arities = [abs(command[1]) for top in reference("COMMAND") for command in top[9] or [top]]
    tries = [(words + [b"3"] * arity)[:arity] for words, arity in zip(tries, arities)]

    def allowed(server, user):
        replies = server.shared.pipeline([["ACL", "DRYRUN", user, *words] for words in tries])
        return {tuple(words) for words, reply in zip(tries, replies) if reply == "OK"}

    cowbell("ACL", "SETUSER", "all", "~*", "&*", "+@all")
    expected = allowed(reference, "u") & allowed(cowbell, "all")
    assert expected and allowed(cowbell, "u") == allowed(cowbell, "copy") == expected


def test_acl_file_is_saved_loaded_and_read_by_redis(start_cowbell, start_redis, tmp_path):
    path = tmp_path / "users.acl"
    path.write_bytes(b"\xef\xbb\xbf# Ours\r\n\r\n  USER\tapp on >secret ~app:* +get (+set ~w)\r\n")
    server = start_cowbell(aclfile=path)
    client = server.client()
    client("AUTH", "app", "secret")
    assert client("SET", "w", 1) == "OK"
    gone = sign_in(server, "+ping")
    server("ACL", "LOAD")
    assert gone.is_closed_by_server() and client("GET", "app:1") is None
    server("ACL", "SETUSER", "quoted", "%RW~*", '~a"b')
    server("ACL", "SAVE")
    assert "secret" not in path.read_text()
    users = server("ACL", "LIST")
    assert server.restart()("ACL", "LIST") == users
    assert start_redis(aclfile=path)("ACL", "USERS") == [b"app", b"default", b"quoted"]


def test_a_bad_acl_file_changes_nothing_and_shows_no_password(start_cowbell, tmp_path):
    path = tmp_path / "users.acl"
    path.write_text("user app on nopass\n")
    server = start_cowbell(aclfile=path)
    users = server("ACL", "LIST")
    path.write_text("user other on nopass\nuser app on >correct horse\n")
    error = server.shared.reply("ACL", "LOAD")
    assert f"{path}:2: user app: rule 3: Syntax error" in error
    assert server("ACL", "LIST") == users
    with pytest.raises(ServerExited, match="users.acl:2"):
        server.restart()
    assert "horse" not in error + server.log() and "correct" not in error + server.log()


def test_requirepass_holds_beside_an_acl_file_that_lacks_the_default_user(start_cowbell, tmp_path):
    (tmp_path / "users.acl").write_text("user app on nopass\n")
    server = start_cowbell(aclfile=tmp_path / "users.acl", requirepass="secret")
    server("ACL", "LOAD")
    assert server.client(auth=False).reply("PING").startswith("NOAUTH")


def connect_from_elsewhere(server):
    """Both servers count only 127.0.0.1 and ::1 as local."""
    return Client(socket.create_connection(("127.0.0.1", server.port), 60, ("127.0.0.2", 0)))


def test_protected_mode(either):
    with connect_from_elsewhere(either) as client:
        assert client.read().startswith("DENIED Redis is running in protected mode")
        assert client.is_closed_by_server()
    for change in (["requirepass", "secret"], ["requirepass", "", "protected-mode", "no"]):
        either("CONFIG", "SET", *change)
        with connect_from_elsewhere(either) as client:
            assert client("AUTH", "default", "secret") == "OK"


@pytest.mark.parametrize("gate, allowed", [("no", []), ("local", [True]), ("yes", [True, False])])
def test_debug_and_file_locations_are_gated(start_either, gate, allowed):
    server = start_either(enable_debug_command=gate, enable_protected_configs=gate,
                          protected_mode="no")
    with connect_from_elsewhere(server) as remote:
        for is_local, client in ((True, server.shared), (False, remote)):
            for command in (["DEBUG", "SLEEP", 0], ["CONFIG", "SET", "dir", str(server.dir)],
                            ["CONFIG", "SET", "dbfilename", "other.rdb"]):
                assert isinstance(client.reply(*command), Error) != (is_local in allowed)
