"""The words that templates draw. Pools are small, so that commands meet each other's data."""

import hashlib
import random
from typing import Callable, Sequence

from harness.random_commands.grammar import Pools

EXTREMES = "9223372036854775807 -9223372036854775808"
# No number in here is both valid and large enough to make a server fill its memory.
JUNK = [b"", b" 1", b"1 ", b"a\r\nb", b"\xff\xfe", *(
    f"0 1 2 -1 -2 01 +1 -0 1.5 1e2 0x10 nan inf -inf ( (1 [a - + * $ > ~ = junk {EXTREMES} "
    "9223372036854775808 18446744073709551616").encode().split()]

SCRIPTS = [
    b"return {KEYS, ARGV}",
    b"return redis.call('incr', KEYS[1])",
    b"redis.call('set', KEYS[1], ARGV[1]) return redis.call('lpush', KEYS[1], 'x')",
    b"redis.call('select', 1) return redis.pcall('append', KEYS[1], 'x')",
    b"#!lua flags=no-writes\nreturn redis.call('strlen', KEYS[1])",
    b"#!lua flags=no-writes\nreturn redis.call('del', KEYS[1])",
    b"#!lua\nreturn redis.call('type', KEYS[1])",
    b"return (",
]
LIBRARIES = [
    b"#!lua name=one\nredis.register_function('bump', function(k) "
    b"return redis.call('incr', k[1]) end)",
    b"#!lua name=one\nredis.register_function('echo', function(k, a) return a end)",
    b"#!lua name=two\nredis.register_function{function_name='echo', flags={'no-writes'}, "
    b"description='d', callback=function(k, a) return {k, a} end}",
    b"#!lua name=three\nlocal unused",
]


def crc64(data: bytes) -> bytes:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x95ac9329ac4bc9b5 if crc & 1 else 0)
    return crc.to_bytes(8, "little")


def payload(body: bytes) -> bytes:
    """As DUMP gives it: the body, RDB version 9, and a CRC-64."""
    data = body + b"\x09\x00"
    return data + crc64(data)


PAYLOADS = [*map(payload, [b"\x00\x03abc", b"\x00\xc0\x07", b"\x01\x02\x01a\x01b",
                           b"\x02\x02\x011\x01x", b"\x04\x01\x01f\x01v"]), b"not a payload"]
KEYS = {kind: [f"{kind}:{n}".encode() for n in range(3)]
        for kind in "string number bits list set hash zset stream".split()}


def make_pools(chance: random.Random, now_ms: Callable[[], int], lasting: bool) -> Pools:
    """Under `lasting`, nothing expires within the next day."""
    fraction = chance.random

    def among(choices: Sequence[bytes]) -> Callable[[], bytes]:
        return lambda: choices[int(fraction() * len(choices))]

    def words(text: str) -> Callable[[], bytes]:
        return among(text.encode().split())

    def between(least: int, most: int, form: bytes = b"%d") -> Callable[[], bytes]:
        return lambda: form % (least + int(fraction() * (most - least + 1)))

    def mostly(usual: Callable[[], bytes], other: Callable[[], bytes],
               share: float = 0.06) -> Callable[[], bytes]:
        return lambda: other() if fraction() < share else usual()

    def later(unit_ms: int, from_now: bool) -> Callable[[], bytes]:
        least, span = (10 ** 8, 10 ** 8) if lasting else (-2000, 30000)
        return lambda: b"%d" % ((least + int(fraction() * span) + from_now * now_ms()) // unit_ms)

    any_key = among([key for keys in KEYS.values() for key in keys] + [b"", b"k\r\n\xff"])
    edges = words(f"127 128 -129 4095 4096 32768 -32769 4294967296 007 -0 1.0 {EXTREMES}")
    odd = among([b"", b"a b", b"\x00\xff\r\n", b"y" * 64, b"x" * 65, b"z" * 300, b"w" * 9000])
    member = mostly(mostly(words("a b c d e ab B 1 2 3 10 -1"), edges), odd, 0.02)
    score = mostly(lambda: b"%g" % (int(fraction() * 24 - 8) / 2),
                   words("inf -inf +inf 1e3 1024.25"))
    stream_id = mostly(lambda: b"%d-%d" % (fraction() * 40, fraction() * 3),
                       words("0 0-0 5 20 18446744073709551615-18446744073709551615"), 0.1)
    rising = iter(range(1 << 62))
    return {
        **{kind: mostly(among(keys), any_key, 0.03) for kind, keys in KEYS.items()},
        "key": any_key,
        # These keys stay out of `key`: results are defined only while they hold what is meant.
        "lexset": words("lex:0 lex:1"),
        "timed": words("timed:0 timed:1"),
        "once": words("once:0 once:1"),
        "producer": words("p1 p2"),
        # Those of "1", "a" and "b".
        "digest": words("65cd25028f98f158 E6C632B61E964E1F 575a0b1c44d8843f short"),
        "hll": words("hll:0 hll:1 hll:2"),
        "places": words("places:0 places:1"),
        "sortable": words("sortable:list sortable:zset"),
        "weight": among([b"weight:" + name for name in b"a b c 1 2 3".split()]),
        "member": member,
        "value": mostly(member, odd),
        "text": lambda: bytes(chance.choices(b"abc", k=int(fraction() * 20))),
        "many": between(0, 700, b"m%d"),
        "manyints": between(-400, 400),
        "unique": between(0, 10 ** 9, b"u%d"),
        "integer": mostly(between(-20, 20), edges),
        "float": mostly(score, words("0.1 -0.3 3.0e-5 1e17 1e308 .5 5."), 0.3),
        "index": mostly(between(-6, 6), words(f"50 -50 130 -130 1000 -1000 {EXTREMES}"), 0.15),
        "count": mostly(between(0, 5), words("-1 -3 20 150 1000"), 0.15),
        "offset": mostly(between(0, 70), words("-1 1000 70000 4294967296")),
        "bit": mostly(words("0 1"), words("2 -1")),
        "bittype": mostly(words("u1 u4 u8 i8 i5 u16 i32 u63 i64"), words("u64 i0 i65 x8")),
        "bitoffset": mostly(between(0, 100), between(0, 9, b"#%d"), 0.3),
        "db": mostly(words("0 0 0 1"), words("15 16 -1")),
        "seconds": later(1000, False),
        "millis": later(1, False),
        "unixseconds": later(1000, True),
        "unixmillis": later(1, True),
        "timeout": mostly(words("0 1 0.5"), words("-1 x")),
        "pattern": words(r"* *:0 s* [a-l]* ?et:? *[^0] m1* m?? a \a [ *:[12"),
        "score": score,
        "bound": mostly(score, lambda: b"(" + score(), 0.3),
        "lexbound": mostly(words("- + [a (a [b (c [d [m3 (m5 [ ( [1"), words("a -a")),
        "factor": words("1 2 -1 0 0.5 inf"),
        "id": stream_id,
        "newid": mostly(lambda: b"%d-%s" % (next(rising) // 4, chance.choice([b"*", b"1"])),
                        stream_id, 0.2),
        "idbound": mostly(stream_id, lambda: b"(" + stream_id(), 0.2),
        "group": words("g1 g1 g2"),
        "consumer": words("ann bob cy"),
        "idle": words("0 0 0 500 5000"),
        "longitude": mostly(lambda: b"%.6f" % (12 + fraction() * 3),
                            words("179.9 -179.9 181"), 0.03),
        "latitude": mostly(lambda: b"%.6f" % (37 + fraction() * 3), words("86 -86"), 0.02),
        "place": between(0, 25, b"p%d"),
        "distance": words("0 1 50 120 300 90000 200000 -1"),
        "unit": words("km km m mi ft KM"),
        "channel": words("news sport"),
        "script": among(SCRIPTS),
        "sha": among([hashlib.sha1(script).hexdigest().encode() for script in SCRIPTS]),
        "library": among(LIBRARIES),
        "libraryname": words("one two three"),
        "function": words("bump echo ECHO absent"),
        "payload": among(PAYLOADS),
        "user": words("ann bob"),
        "rule": words("on off nopass >secret <secret ~k* %R~r* %W~w* allkeys resetkeys &news "
                      "allchannels resetchannels +get -set +config|get +@all -@all reset bogus"),
        "commandname": words("get set del mset zadd lpush nosuch"),
    }
