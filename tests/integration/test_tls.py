"""TLS for clients and for replication."""

import random
import shutil
import socket
import ssl
import subprocess

import pytest

from harness import Client, ServerExited, free_port, wait_until


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.crt and NAME.key. The CA signed all but `stranger`; `locked` has a passphrase."""
    folder = tmp_path_factory.mktemp("keys")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for name, options in [("ca", ["-noenc"]), ("stranger", ["-noenc"]),
                          ("server", ["-noenc", *signed]), ("client", ["-noenc", *signed]),
                          ("locked", ["-passout", "pass:hunter2", *signed])]:
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt", *options],
            cwd=folder, check=True, capture_output=True)
    return folder


def tls(keys, name="server", **changes):
    return {"tls_port": free_port(), "tls_cert_file": keys / f"{name}.crt",
            "tls_key_file": keys / f"{name}.key", "tls_ca_cert_file": keys / "ca.crt", **changes}


def connect(server, keys, name="client", newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=keys / "ca.crt")
    context.maximum_version = newest
    if name:
        context.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    plain = socket.create_connection(("127.0.0.1", server.directives["tls_port"]), 60)
    return Client(context.wrap_socket(plain, server_hostname="127.0.0.1"))


def is_served(*arguments, **options):
    try:
        with connect(*arguments, **options) as client:
            return client("PING") == "PONG"
    except (ssl.SSLError, ConnectionError):
        return False


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_large_values_and_pipelines(start_cowbell, keys, version):
    value = random.Random(1).randbytes(5_000_000)
    with connect(start_cowbell(**tls(keys)), keys, newest=version) as client:
        client("SET", "a", value)
        assert client.pipeline([["GET", "a"]] * 3) == [value] * 3
        assert client.pipeline([["INCR", "n"]] * 3000) == list(range(1, 3001))
        assert client("QUIT") == "OK" and client.is_closed_by_server()


@pytest.mark.parametrize("mode, served", [
    ("yes", ["client"]), ("optional", ["client", None]), ("no", ["client", None, "stranger"])])
def test_client_certificates(start_either, keys, mode, served):
    server = start_either(**tls(keys, tls_auth_clients=mode))
    names = ("client", None, "stranger")
    assert [name for name in names if is_served(server, keys, name)] == served


def test_protocol_versions(start_cowbell, keys):
    server = start_cowbell(**tls(keys, tls_protocols="TLSv1.3"))
    assert is_served(server, keys) and not is_served(server, keys, newest=ssl.TLSVersion.TLSv1_2)


def test_plain_text_and_silence_on_the_tls_port_disturb_nobody(start_cowbell, keys):
    server = start_cowbell(**tls(keys))
    port = server.directives["tls_port"]
    with Client.connect(port) as silent, Client.connect(port) as plain:
        silent.socket.sendall(b"\x16\x03")
        plain.send("SET", "a", 1)
        wait_until(plain.is_closed_by_server)
        assert is_served(server, keys)
    assert server("DBSIZE") == 0
    wait_until(lambda: server.info()["connected_clients"] == 1)


def test_a_renewed_certificate_is_loaded_and_a_bad_one_is_not(start_cowbell, keys, tmp_path):
    def install(name):
        for kind in ("crt", "key"):
            shutil.copy(keys / f"{name}.{kind}", tmp_path / f"live.{kind}")

    def presented():
        with connect(server, keys) as client:
            return client.socket.getpeercert()["subject"][0][0][1]

    install("server")
    server = start_cowbell(**tls(tmp_path, "live", tls_ca_cert_file=keys / "ca.crt"))
    with connect(server, keys) as old:
        error = server.shared.reply("CONFIG", "SET", "tls-key-file", str(keys / "client.key"))
        assert "cannot use tls-key-file" in error and presented() == "server"
        install("client")
        server("CONFIG", "SET", "tls-cert-file", str(tmp_path / "live.crt"))
        assert presented() == "client" and old("PING") == "PONG"


def test_a_key_with_a_passphrase(start_cowbell, keys):
    assert is_served(start_cowbell(**tls(keys, "locked", tls_key_file_pass="hunter2")), keys)


@pytest.mark.parametrize("name, changes, message", [
    ("locked", {}, "cannot use tls-key-file"),
    ("missing", {}, "missing.crt: No such file or directory"),
    ("server", {"tls_ca_cert_file": None}, "need tls-ca-cert-file"),
    ("server", {"tls_key_file": None}, "needs both"),
    ("server", {"tls_ciphers": "nothing"}, "cannot use tls-ciphers"),
    ("server", {"tls_protocols": "SSLv3"}, "tls-protocols takes"),
])
def test_bad_settings_stop_start_up(start_cowbell, keys, name, changes, message):
    with pytest.raises(ServerExited, match=message):
        start_cowbell(**tls(keys, name, **changes))


def follow(start, primary, keys):
    return start(**tls(keys, "client"), tls_replication="yes",
                 replicaof=["127.0.0.1", primary.directives["tls_port"]])


@pytest.mark.parametrize("kinds", ["cowbell cowbell", "redis cowbell", "cowbell redis"])
def test_replication(request, keys, kinds):
    start_primary, start_replica = (request.getfixturevalue(f"start_{k}") for k in kinds.split())
    primary = start_primary(**tls(keys), repl_diskless_sync_delay=0)
    value = random.Random(2).randbytes(2_000_000)
    primary("SET", "before", value)
    replica = follow(start_replica, primary, keys)
    wait_until(lambda: replica.info()["master_link_status"] == "up")
    primary("SET", "after", value)
    wait_until(lambda: replica("MGET", "before", "after") == [value, value])


def test_a_replica_refuses_a_primary_that_the_ca_did_not_sign(start_cowbell, keys):
    replica = follow(start_cowbell, start_cowbell(**tls(keys, "stranger")), keys)
    wait_until(lambda: "TLS with the primary failed: certificate verify" in replica.log())
    assert replica.info()["master_link_status"] == "down"
