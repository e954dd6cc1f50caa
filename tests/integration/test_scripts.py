"""EVAL and SCRIPT. Each script in the tables must give exactly the reply that Redis 7.0 gives
or, where Redis 8 has changed it, that one."""

import hashlib

import pytest

from differential.replies import exact
from harness import ReplyError, wait_until
from harness.peers import REDIS_8, peer

VALUES = r"""
return {1, 2.9, -2.9, 'a', true, false, nil, 'after nil'}
return {1e300, 0/0, 2^53, {}, {{}}, print}
return {2^53, -2^63, {}, {{}}, type}
return {ok='fine\r\nreally'}
return {err='MY problem\r\n'}
return {err='bare'}
return {{err='E nested'}, {ok='nested'}}
return {double=3.5}
return {{double=1/0}, {double=-1/0}, {double=0.1}}
return {big_number='123456789012345678901234567890'}
return {verbatim_string={format='md', string='text'}}
return {map={a=1}}
return {set={a=true}}
redis.setresp(3) return {true, false}
return setmetatable({}, {__index=function() return 'x' end})
return {KEYS, ARGV, #KEYS}
return redis.call('set', 'k', 0.1) and redis.call('get', 'k')
return redis.call('set', 'k', 2^62) and redis.call('get', 'k')
return {redis.call('get', 'absent'), redis.call('lpop', 'absent', 1), redis.call('ping')}
redis.setresp(3) return type(redis.call('get', 'absent'))
redis.setresp(3) redis.call('zadd', 'z', 1.5, 'm') return redis.call('zscore', 'z', 'm').double * 2
redis.setresp(3) redis.call('hset', 'h', 'f', 'v') return redis.call('hgetall', 'h').map.f
redis.setresp(3) redis.call('sadd', 's', 'm') return redis.call('smembers', 's').set.m
return redis.call('blpop', 'absent', 0)
return {redis.sha1hex(''), redis.sha1hex(12)}
return {redis.error_reply('one'), redis.error_reply('-TWO words'), redis.error_reply(1)}
return {redis.status_reply('x'), redis.status_reply()}
return {redis.replicate_commands(), redis.breakpoint(), redis.debug('x')}
return {redis.REPL_ALL, redis.REPL_AOF, redis.REPL_REPLICA, redis.REPL_NONE, redis.LOG_WARNING}
return redis.acl_check_cmd('get', 'k')
math.randomseed(7) return {math.random(1000), math.random(5, 500), tostring(math.random())}
return {('abc'):upper(), string.format('%5.2f', 1), string.find('a.b', '.', 1, true)}
return {string.gsub('a b', '%a', '%0%0'), table.concat({1, 2}, ','), select('#', unpack({1, 2}))}
local t = {3, 1, 2} table.sort(t) table.insert(t, 9) table.remove(t, 1) return t
local n = 0 for _ in pairs(bit) do n = n + 1 end return {n, type(rawget(_G, 'redis'))}
local step = coroutine.wrap(function() coroutine.yield(redis.call('ping')) end) return step()
return {loadstring('return 1 + 1')(), loadstring('return (')}
local parts = {'return ', '7'} return load(function() return table.remove(parts, 1) end)()
return {xpcall(function() error('x') end, function(e) return 'seen ' .. e end)}
return {xpcall(function() return 1, 2 end, error)}
"""
ERRORS = r"""
return (
error('plain')
error({err='MY own'})
error()
error(42)
return undefined_name
created = 1
return redis.call()
return redis.pcall()
return redis.call('nosuch')
return redis.call('get')
return redis.call('get', {})
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
return redis.call('incrby', 'k', 'x')
return redis.pcall('incrby', 'k', 'x')
return {pcall(redis.call, 'incrby', 'k', 'x')}
return {pcall(error, {code=1})}
return redis.call('select', 99)
redis.setresp(4)
redis.set_repl(9)
redis.log(9, 'x')
redis.log(1)
redis.sha1hex()
redis.acl_check_cmd('nosuch')
local function f() return 1 + f() end return f()
return string.rep()
return string.find('a', '(')
return math.random(0)
return unpack({}, 0, 2^31 - 1)
"""
SANDBOX = r"""
return io
return os
return require
return dofile
return loadfile
return debug
return getfenv
return setfenv
return newproxy
redis = nil
redis.call = nil
string.len = nil
cjson.encode = nil
_G.x = 1
rawset(_G, 'x', 1)
rawset(redis, 'call', 1)
setmetatable(_G, nil)
setmetatable(string, {})
getmetatable('').__index = nil
getmetatable('').__index.len = nil
"""
LIBRARIES = r"""
return {bit.band(12, 10), bit.tohex(255, -4), bit.tohex(-1), bit.lshift(1, 31), bit.bswap(1)}
return bit.tohex(65535, -2147483648)
return cjson.encode({1, 'a/b', {x=cjson.null}, 1e15, 0.1, {}})
return cjson.decode('{"a":[1,2.5,"\\u00e9",null]}').a
return cjson.decode('{')
return cjson.encode({[1]=1, [100000]=2})
return cjson.encode(type)
local t = {} t[1] = t return cjson.encode(t)
return cmsgpack.pack(0, 127, 128, 255, 256, 65535, 65536, 2^32 - 1, 2^32, 2^62)
return cmsgpack.pack(-1, -32, -33, -128, -129, -32768, -32769, -2^31, -2^31 - 1, -2^63)
return cmsgpack.pack(0.5, 0.1, 1/0, 1e300, 2^64, true, false, nil, type)
return cmsgpack.pack('', ('x'):rep(31), ('x'):rep(32), ('x'):rep(256), ('x'):rep(65536))
return cmsgpack.pack({}, {1, {2}}, {a=1}, {[2]=1}, {[1.5]=1}, {('x'):rep(16):byte(1, -1)})
local t = {} t[1] = t return cmsgpack.pack(t)
local t = {} for i = 1, 70000 do t[i] = i end return #cmsgpack.unpack(cmsgpack.pack(t))
local t = {} for i = 1, 20 do t['k' .. i] = i end return cmsgpack.unpack(cmsgpack.pack(t)).k17
return {cmsgpack.unpack(cmsgpack.pack(-5, -200, -2^40, 300, 2^40, 'a', {1, {2}}, true))}
return {tostring(cmsgpack.unpack(cmsgpack.pack(0.1))), tostring(cmsgpack.unpack('\202?\0\0\0'))}
return {{cmsgpack.unpack_one('\1\2\3')}, {cmsgpack.unpack_one('\1\2\3', 2)}}
return {{cmsgpack.unpack_limit('\1\2\3', 2)}, {cmsgpack.unpack_limit('\1\2\3', 5, 1)}}
return cmsgpack.unpack_one('\1', 5)
return cmsgpack.unpack_one('\1', -1)
return cmsgpack.unpack('\221\255\255\255\255')
return cmsgpack.unpack('\193')
return cmsgpack.unpack('\129\192\1')
return cmsgpack.pack()
return struct.pack('>bBhHiIlLT', -1, 255, -2, 65535, -3, 4, -5, 2^63, 7)
return struct.pack('<i3>i3I16fd', -2, 1, 9, 1.5, 0.1)
return struct.pack('!4 b i c3 x s c0 !8 d', 1, 2, 'abcd', 'z', 'tail', 3)
return {struct.unpack('>hI3sc2Bc0', '\255\254\0\1\0ab\0cd\2efg')}
return {struct.unpack('<d', struct.pack('<bd', 1, 42), 2)}
return {struct.size('!8bdhi3'), struct.size('bd'), struct.size('c10x')}
return struct.size('s')
return struct.size('c0')
return struct.pack('q', 1)
return struct.pack('i33', 1)
return struct.pack('!3i', 1)
return struct.pack('c4', 'ab')
return struct.pack('i')
return struct.pack('c99999999999', 'a')
return struct.unpack('i', 'ab')
return struct.unpack('s', 'ab')
return struct.unpack('c0', 'ab')
return struct.unpack('b', 'ab', 0)
return struct.unpack('bc0', '\255ab')
"""
SHEBANGS = [
    "#!lua\nreturn 1", "#!lua flags=\nreturn 1", "#!lua", "#!python\nreturn 1",
    "#!lua name=x\nreturn 1", "#!lua flags=bogus\nreturn 1", "#!lua flags=no-writes,\nreturn 1",
    "#!lua  flags=allow-oom,no-cluster\r\n\r\nerror('on the third line')",
    "#!lua flags=no-writes\nreturn redis.call('set', 'k', 1)",
    "#!lua flags=no-writes\nreturn redis.call('publish', 'c', 1)",
]


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("table", ["VALUES", "ERRORS", "SANDBOX", "LIBRARIES", "SHEBANGS"])
def test_scripts_answer_as_in_redis(cowbell, reference, start_server, table, protocol):
    scripts = globals()[table]
    scripts = scripts if isinstance(scripts, list) else scripts.strip().splitlines()
    commands = [(name, script, 1, "key", "argument") for script in scripts
                for name in ("EVAL", "EVAL_RO")]
    replies = (server.client(protocol, exact_nulls=True).pipeline(commands)
               for server in (cowbell, reference, start_server(peer(REDIS_8))))
    assert [(command[:2], mine, others) for command, mine, *others in zip(commands, *replies)
            if exact(mine) not in map(exact, others)] == []


def test_a_script_sees_the_version_that_info_gives(either):
    version = either.info("server")["redis_version"]
    assert either("EVAL", "return {redis.REDIS_VERSION, redis.REDIS_VERSION_NUM}", 0) == [
        version.encode(), int.from_bytes(map(int, version.split(".")), "big")]


@pytest.mark.parametrize("script, error", [
    ("return assert(loadstring(string.dump(function() end)))", "bytecode cannot be loaded"),
    ("local s = string.dump(function() end) "
     "return assert(load(function() local piece = s s = nil return piece end))", "bytecode"),
    ("\x1bLua", "bytecode cannot be loaded"),
    ("table.insert(redis, 1)", "readonly table"),
    ("error({})", "unknown error"),
    ("getmetatable(_G).__index = {}", "attempt to index"),
    ("return ('a'):rep(300000):find(('a?'):rep(300000))", "pattern too complex"),
    ("return cmsgpack.unpack(('\\145'):rep(300000))", "nested too deeply"),
    ("cjson.decode_max_depth(1e6)", "between 1 and 1000"),
])
def test_what_could_crash_or_escape_is_an_error(cowbell, script, error):
    with pytest.raises(ReplyError, match=error):
        cowbell("EVAL", script, 0)
    assert cowbell("EVAL", "return redis.call('ping')", 0) == "PONG"


SHARED_MANY_TIMES = "local t = {('x'):rep(1000)} for i = 1, 15 do t = {t, t, t, t} end "


@pytest.mark.parametrize("script, error", [
    ("local t = {} while true do t[#t + 1] = {} end", "script-max-memory"),
    ("return ('x'):rep(2^30)", "script-max-memory"),
    (SHARED_MANY_TIMES + "return t", "reply is larger"),
    (SHARED_MANY_TIMES + "return cjson.encode(t)", "too large"),
    (SHARED_MANY_TIMES + "return cmsgpack.pack(t)", "too large"),
    ("redis.call('setrange', 'k', 9e6, 'x') return redis.call('get', 'k')", "reply is larger"),
])
def test_memory_is_capped_and_given_back(start_cowbell, script, error):
    server = start_cowbell(script_max_memory="4mb")
    with pytest.raises(ReplyError, match=error):
        server("EVAL", script, 0)
    assert server.info("memory")["used_memory_lua"] < 1 << 20
    assert server("EVAL", "return {redis.call('echo', 'still here')}", 0) == [b"still here"]


def test_json_that_does_not_fit_leaves_nothing_behind(start_cowbell):
    server = start_cowbell(script_max_memory="4mb")
    script = """local json = '["' .. ('x'):rep(500000) .. '"' .. (',[]'):rep(100000) .. ']'
                for i = 1, 400 do assert(not pcall(cjson.decode, json)) collectgarbage() end"""
    before = server.info("memory")["used_memory_rss"]
    server("EVAL", script, 0)
    assert server.info("memory")["used_memory_rss"] - before < 50 << 20


def test_garbage_does_not_count_against_the_cap(start_cowbell):
    script = """local kept = {} for i = 1, 2400 do kept[i] = ('x'):rep(1000) .. i end
                for i = 1, 300000 do local garbage = {i} end return #kept"""
    assert start_cowbell(script_max_memory="4mb")("EVAL", script, 0) == 2400


def test_a_table_that_holds_itself_ends_in_an_error(cowbell):
    client = cowbell.client()
    client.send("EVAL", "local t = {} t[1] = t return t", 0)
    assert next(line for line in client.stream if line != b"*1\r\n").startswith(b"-ERR reached")


def test_only_scripts_that_were_never_loaded_are_evicted(start_cowbell):
    server = start_cowbell(script_max_memory="2mb")
    loaded = server("SCRIPT", "LOAD", "return 'loaded'")
    scripts = [f"return #'{n}{'x' * 10000}'" for n in range(100, 600)]
    assert server.client().pipeline(("EVAL", script, 0) for script in scripts) == [10003] * 500
    first, last = (hashlib.sha1(scripts[n].encode()).hexdigest() for n in (0, -1))
    assert server("SCRIPT", "EXISTS", loaded, first, last.upper()) == [1, 0, 1]
    info = server.info()
    assert info["evicted_scripts"] + info["number_of_cached_scripts"] == 501


def start_busy(server, *command):
    runner = server.client()
    other = server.client()
    runner.send(*command)
    wait_until(lambda: other.reply("PING").startswith("BUSY"))
    return runner, other


@pytest.mark.parametrize("script", [
    "while true do end",
    "while true do pcall(function() while true do redis.call('ping') end end) end",
    "local function spin() while true do end end while true do xpcall(spin, spin) end",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "local function f(n) for i = 1, n do coroutine.resume(coroutine.create(f), n-1) end end f(50)",
])
def test_a_long_script_can_be_killed(start_cowbell, script):
    runner, other = start_busy(start_cowbell(busy_reply_threshold=10), "EVAL", script, 0)
    assert other.reply("FUNCTION", "KILL").startswith("BUSY")
    assert other("SCRIPT", "KILL") == "OK"
    assert runner.read().startswith("ERR Script killed by user")
    assert other("EVAL", "for i = 1, 1000 do end return 1", 0) == 1
    assert other.reply("SCRIPT", "KILL").startswith("NOTBUSY")


def test_a_script_that_wrote_ends_only_with_the_server_and_leaves_nothing(start_either):
    server = start_either(busy_reply_threshold=10, appendonly="yes")
    server("SET", "before", 1)
    _, other = start_busy(server, "EVAL", "redis.call('set', 'half', 1) while true do end", 0)
    assert other.reply("SCRIPT", "KILL").startswith("UNKILLABLE")
    assert other.reply("SHUTDOWN", "SAVE").startswith("BUSY")
    other.send("SHUTDOWN", "NOSAVE")
    assert server.wait_for_exit() == 0
    assert server.start()("KEYS", "*") == [b"before"]


def test_effects_are_logged_as_one_transaction(start_either):
    # Under everysec, Redis puts off a write while a sync is running, and answers all the same.
    server = start_either(appendonly="yes", appendfsync="no")
    members = server("EVAL", """
        redis.call('sadd', 's', 'a', 'b', 'c', 'd', 'e', 'f') redis.call('spop', 's')
        redis.set_repl(redis.REPL_NONE) redis.call('set', 'scratch', 1)
        redis.set_repl(redis.REPL_AOF) redis.call('select', 2) redis.call('set', 'k', 'v')
        redis.call('select', 0) redis.set_repl(redis.REPL_NONE)
        return redis.call('smembers', 's')""", 0)
    server("SET", "after", 1)
    server.restart(kill=True)
    log = b"".join(path.read_bytes() for path in server.dir.rglob("*.incr.aof")).upper()
    assert (log.count(b"MULTI"), log.count(b"EXEC"), log.count(b"EVAL")) == (1, 1, 0)
    assert sorted(server("SMEMBERS", "s")) == sorted(members)
    assert sorted(server("KEYS", "*")) == [b"after", b"s"]
    assert server.client(db=2)("GET", "k") == b"v"


def test_flags_decide_what_runs_without_memory(either):
    either("SET", "k", "v" * 1000)
    either("CONFIG", "SET", "maxmemory", 1)
    client = either.client()
    write = "return redis.call('set', 'other', 1)"
    assert client.reply("EVAL", write, 0).startswith("OOM")
    assert client.reply("EVAL", "#!lua\nreturn 1", 0).startswith("OOM")
    assert client("EVAL", "#!lua flags=no-writes\nreturn 1", 0) == 1
    assert client("EVAL", "#!lua flags=allow-oom\n" + write, 0) == "OK"
    assert client("EVAL", "redis.call('del', 'k') " + write, 0) == "OK"


def test_flags_decide_what_runs_on_a_stale_replica(start_either):
    primary = start_either(start=False)
    client = start_either(replicaof=["127.0.0.1", primary.port]).client()
    assert client.reply("EVAL", "return redis.call('set', 'k', 1)", 0).startswith("READONLY")
    assert client.reply("EVAL", "#!lua\nreturn 1", 0).startswith("READONLY")
    client("CONFIG", "SET", "replica-serve-stale-data", "no")
    assert client.reply("EVAL", "return 1", 0).startswith("MASTERDOWN")
    allowed = "#!lua flags=no-writes,allow-stale\n"
    assert client("EVAL", allowed + "return redis.call('echo', 'x')", 0) == b"x"
    assert "stale replica" in client.reply("EVAL", allowed + "return redis.call('get', 'k')", 0)


def test_a_script_has_its_callers_permissions(either):
    either("ACL", "SETUSER", "ann", "on", "nopass", "~mine:*", "+eval", "+get")
    client = either.client()
    client("AUTH", "ann", "")
    assert client("EVAL", "return redis.call('get', 'mine:1')", 0) is None
    assert "can't access" in client.reply("EVAL", "return redis.call('get', 'other')", 0)
    assert "can't run" in client.reply("EVAL", "return redis.call('del', 'mine:1')", 0)
    assert client("EVAL", "return redis.acl_check_cmd('del', 'mine:1')", 0) is None


def test_an_uncaught_error_is_counted_once(either):
    either("SET", "k", "v")
    assert either.shared.reply("EVAL", "return redis.call('lpop', 'k')", 0).startswith("WRONGTYPE")
    info = either.info("stats", "errorstats")
    assert (info["total_error_replies"], info["errorstat_WRONGTYPE"]) == (1, {"count": 1})
