"""Pub/sub, keyspace notifications and client-side caching. Each test also runs against Redis."""

import pytest

from harness import Push, wait_until


def drain(client):
    """The messages that have been sent to it so far."""
    client.send("PING", "end")
    messages = []
    while (reply := client.read()) not in (b"end", [b"pong", b"end"]):
        messages.append(reply)
    return messages


@pytest.mark.parametrize("protocol", [2, 3])
def test_channels_patterns_and_shards(either, protocol):
    client = either.client(protocol)
    assert client("SUBSCRIBE", "a") == [b"subscribe", b"a", 1]
    assert client("PSUBSCRIBE", "[ab]") == [b"psubscribe", b"[ab]", 2]
    assert client("SSUBSCRIBE", "a") == [b"ssubscribe", b"a", 1]
    assert [either("PUBLISH", name, name) for name in "abc"] == [2, 1, 0]
    assert either("SPUBLISH", "a", "s") == 1
    messages = drain(client)
    assert messages == [[b"message", b"a", b"a"], [b"pmessage", b"[ab]", b"a", b"a"],
                        [b"pmessage", b"[ab]", b"b", b"b"], [b"smessage", b"a", b"s"]]
    assert isinstance(messages[0], Push) == (protocol == 3)
    assert str(client.reply("GET", "a")).startswith("ERR Can't execute 'get'") == (protocol == 2)
    assert either("PUBSUB", "NUMSUB", "a", "b") == [b"a", 1, b"b", 0]
    assert either("PUBSUB", "CHANNELS") == either("PUBSUB", "SHARDCHANNELS", "*") == [b"a"]
    assert client("UNSUBSCRIBE") == [b"unsubscribe", b"a", 1]
    assert client("UNSUBSCRIBE") == [b"unsubscribe", None, 1]
    assert either.info()["pubsub_patterns"] == 1
    client.close()
    wait_until(lambda: either("PUBSUB", "NUMPAT") == 0)
    assert either("SPUBLISH", "a", "s") == 0


def test_a_message_never_lands_inside_the_publishers_own_reply(cowbell):
    client = cowbell.client(3)
    client("SUBSCRIBE", "a")
    assert client.pipeline([["MULTI"], ["PUBLISH", "a", 1], ["PING"], ["EXEC"]])[-1] == [1, "PONG"]
    assert drain(client) == [[b"message", b"a", b"1"]]


def test_keyspace_notifications(start_either):
    server = start_either(notify_keyspace_events="Eg$xenm")
    listener = server.client()
    listener("PSUBSCRIBE", "__key*")
    server.client(db=2).pipeline([["SET", "a", 1], ["RENAME", "a", "b"], ["GET", "none"]])
    assert [(message[2], message[3]) for message in drain(listener)] == [
        (b"__keyevent@2__:" + event, key) for event, key in [
            (b"new", b"a"), (b"set", b"a"), (b"new", b"b"), (b"rename_from", b"a"),
            (b"rename_to", b"b"), (b"keymiss", b"none")]]

    server("CONFIG", "SET", "notify-keyspace-events", "Kxe")
    server("SET", "brief", 1, "PX", 1)
    assert listener.read()[2:] == [b"__keyspace@0__:brief", b"expired"]
    server("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    assert listener.read()[2:] == [b"__keyspace@2__:b", b"evicted"]


def tracker(server, *options):
    client = server.client(3)
    client("CLIENT", "TRACKING", "ON", *options)
    return client


def invalidated(client):
    return sorted(key for _, keys in drain(client) for key in keys)


def test_a_key_that_was_read_is_invalidated_once(either):
    client = tracker(either)
    client.pipeline([["MGET", "a", "b"], ["EVAL", "return redis.call('get', 'c')", 1, "c"]])
    assert either.info()["tracking_total_keys"] == 3
    either.shared.pipeline([["SET", key, 1] for key in "aacde"])
    assert invalidated(client) == [b"a", b"c"]
    assert client("SET", "b", 1) == "OK"
    assert drain(client) == [[b"invalidate", [b"b"]]]
    either("FLUSHALL")
    assert drain(client) == [[b"invalidate", None]]
    client("GET", "a")
    client("CLIENT", "TRACKING", "OFF")
    either("SET", "a", 1)
    assert drain(client) == []


def test_expiry_invalidates_even_with_noloop(either):
    client = tracker(either, "NOLOOP")
    client.pipeline([["GET", "a"], ["MULTI"], ["SET", "a", 1, "PX", 20], ["GET", "a"], ["EXEC"]])
    assert client.read() == [b"invalidate", [b"a"]]
    assert either("EXISTS", "a") == 0


@pytest.mark.parametrize("mode, word, expected", [("OPTIN", "YES", [b"b", b"d", b"e"]),
                                                  ("OPTOUT", "NO", [b"a", b"c", b"f"])])
def test_caching_holds_for_one_command_or_transaction(either, mode, word, expected):
    client = tracker(either, mode)
    caching = ["CLIENT", "CACHING", word]
    client.pipeline([["GET", "a"], caching, ["GET", "b"], ["GET", "c"], caching, ["MULTI"],
                     ["GET", "d"], ["GET", "e"], ["EXEC"], ["GET", "f"]])
    either.shared.pipeline([["SET", key, 1] for key in "abcdef"])
    assert invalidated(client) == expected


def test_broadcast(either):
    client = tracker(either, "BCAST", "PREFIX", "a:", "PREFIX", "b:", "NOLOOP")
    client("SET", "a:mine", 1)
    either("MSET", "a:1", 1, "b:1", 1, "c:1", 1)
    assert invalidated(client) == [b"a:1", b"b:1"]


def test_redirection(either):
    listener = either.client()
    target = listener("CLIENT", "ID")
    listener("SUBSCRIBE", "__redis__:invalidate")
    client = tracker(either, "REDIRECT", target)
    client("MGET", "a", "b")
    either("SET", "a", 1)
    assert listener.read() == [b"message", b"__redis__:invalidate", [b"a"]]
    either("CLIENT", "KILL", "ID", target)
    assert listener.is_closed_by_server()
    either("SET", "b", 1)
    assert drain(client) == [[b"tracking-redir-broken", target]]
    assert "broken_redirect" in str(client("CLIENT", "TRACKINGINFO"))


def test_the_table_of_tracked_keys_is_bounded(start_either):
    server = start_either(tracking_table_max_keys=10)
    client = tracker(server)
    client.send("MGET", *range(50))
    wait_until(lambda: server.info()["tracking_total_keys"] == 10)
    assert sum(isinstance(message, Push) for message in drain(client)) == 40
