"""The syntax of every command that is generated, by family. grammar.py explains the notation.

A leading number repeats a template, to make it more likely. Blocking commands run inside MULTI,
where they answer at once.
"""

DATA = {
    "strings": """
        4 SET string value [NX | XX] [GET] [EX seconds | PX millis | KEEPTTL]
        SET string value (EXAT unixseconds | PXAT unixmillis | NX XX | EX seconds KEEPTTL)
        SET number (integer | float)
        SET string text
        SETNX string value
        SETEX string seconds value
        PSETEX string millis value
        GETSET string value
        2 GET (string | number)
        GETDEL string
        GETEX string [EX seconds | PX millis | EXAT unixseconds | PXAT unixmillis | PERSIST]
        MSET (string value)+
        MSETNX (string value)+
        MGET key+
        APPEND (string | number) value
        STRLEN (string | number)
        GETRANGE (string | number) index index
        SUBSTR string index index
        SETRANGE (string | number) offset value
        INCR number
        DECR number
        INCRBY number integer
        DECRBY number integer
        INCRBYFLOAT number float
        MSET lcs:0 text lcs:1 text ; LCS lcs:0 (lcs:1 | list) [LEN] [IDX] [MINMATCHLEN count] \
            [WITHMATCHLEN]
    """,
    "bitmaps": """
        3 SETBIT bits offset bit
        SET bits value
        GET bits
        GETBIT bits offset
        BITCOUNT bits [index index [BYTE | BIT]]
        BITPOS bits bit [index [index [BYTE | BIT]]]
        BITOP (AND | OR | XOR | NOT) bits bits+
        2 BITFIELD bits (GET bittype bitoffset | SET bittype bitoffset integer \
            | INCRBY bittype bitoffset integer | OVERFLOW (WRAP | SAT | FAIL))+
        BITFIELD_RO bits (GET bittype bitoffset)+
    """,
    "keys": """
        DEL key+
        UNLINK key
        EXISTS key+
        TOUCH key+
        TYPE key
        RENAME key key
        RENAMENX key key
        COPY key key [DB db] [REPLACE]
        MOVE key db
        EXPIRE key seconds [NX | XX | GT | LT]+
        PEXPIRE key millis [NX | XX | GT | LT]
        EXPIREAT key unixseconds [NX | XX | GT | LT]
        PEXPIREAT key unixmillis [NX | XX | GT | LT]
        PERSIST key
        TTL key
        PTTL key
        EXPIRETIME key
        PEXPIRETIME key
        KEYS pattern
        ! SCAN 0 COUNT 100000 [MATCH pattern]
        ! SCAN (X | 0 COUNT 0 | 0 COUNT | 0 COUNT X | 0 JUNK 1)
        ! SCAN 0 COUNT 100000 ; DBSIZE ; RANDOMKEY
        DUMP key
        ! RESTORE key (0 | millis | unixmillis ABSTTL) payload [REPLACE] \
            [IDLETIME count | FREQ count]
        OBJECT (ENCODING | REFCOUNT | IDLETIME | FREQ) key
        MEMORY USAGE key [SAMPLES count]
    """,
    "databases": """
        20 SELECT db
        5 SWAPDB db db
        FLUSHDB [SYNC | ASYNC]
        FLUSHALL [SYNC | ASYNC]
    """,
    "lists": """
        3 LPUSH list member+
        3 RPUSH list value+
        RPUSH list many*
        LPUSHX list member+
        RPUSHX list member+
        LPOP list [count]
        RPOP list [count]
        LLEN list
        2 LRANGE list index index
        LINDEX list index
        LSET list index value
        LINSERT list (BEFORE | AFTER) (member | many) value
        LREM list index (member | many)
        LTRIM list (index index | 1 -2)
        LPOS list (member | many) [RANK index] [COUNT count] [MAXLEN count]
        RPOPLPUSH list list
        LMOVE list list (LEFT | RIGHT) (LEFT | RIGHT)
        LMPOP #list+ (LEFT | RIGHT) [COUNT count]
        MULTI ; BLPOP list+ timeout ; BRPOP list+ timeout ; EXEC
        MULTI ; BRPOPLPUSH list list timeout ; EXEC
        MULTI ; BLMOVE list list (LEFT | RIGHT) (LEFT | RIGHT) timeout ; EXEC
        MULTI ; BLMPOP timeout #list+ (LEFT | RIGHT) [COUNT count] ; EXEC
    """,
    "sets": """
        3 SADD set member+
        2 SADD set integer+
        SADD set (many* | manyints*)
        2 SREM set (member+ | integer+ | manyints*)
        SCARD set
        SMEMBERS set
        SISMEMBER set (member | many)
        SMISMEMBER set (member | manyints)+
        SMOVE set set member
        SINTER set+
        SUNION set+
        SDIFF set+
        SINTERSTORE set set+
        SUNIONSTORE set set+
        SDIFFSTORE set set+
        SINTERCARD #set+ [LIMIT count]
        SRANDMEMBER set [count]
        ! SPOP set (0 | -1 | X | 100000 | 1 1)
        ! SUNIONSTORE spop:0 set ; SPOP spop:0 [count] ; SCARD spop:0 ; DEL spop:0
        ! SSCAN set (0 | 0 | X) COUNT 100000 [MATCH pattern]
    """,
    "hashes": """
        3 HSET hash (member value)+
        HSET hash (many manyints)*
        HMSET hash (member (integer | float))+
        HSETNX hash member value
        HGET hash (member | many)
        HMGET hash member+
        2 HDEL hash (member+ | many*)
        HLEN hash
        HSTRLEN hash member
        HEXISTS hash member
        HKEYS hash
        HVALS hash
        HGETALL hash
        HINCRBY hash member integer
        HINCRBYFLOAT hash member float
        HRANDFIELD hash [count [WITHVALUES]]
        ! HSCAN hash (0 | 0 | X) COUNT 100000 [MATCH pattern]
    """,
    "sorted_sets": """
        4 ZADD zset [NX | XX] [GT | LT] [CH] (score member)+
        ZADD zset [NX | XX] [GT | LT] INCR score member
        ZADD zset (score many)*
        ZINCRBY zset score member
        ZREM zset (member+ | many*)
        ZCARD zset
        ZSCORE zset member
        ZMSCORE zset (member | many)+
        ZRANK zset (member | many)
        ZREVRANK zset (member | many)
        ZCOUNT zset bound bound
        ZRANGE zset index index [REV] [WITHSCORES]
        ZRANGE zset bound bound BYSCORE [REV] [LIMIT count count] [WITHSCORES]
        ZRANGESTORE zset zset (index index | bound bound BYSCORE [LIMIT count count]) [REV]
        ZREVRANGE zset index index [WITHSCORES]
        ZRANGEBYSCORE zset bound bound [WITHSCORES] [LIMIT count count]
        ZREVRANGEBYSCORE zset bound bound [WITHSCORES] [LIMIT count count]
        ZREMRANGEBYRANK zset index index
        ZREMRANGEBYSCORE zset bound bound
        ZPOPMIN zset [count]
        ZPOPMAX zset [count]
        ZMPOP #zset+ (MIN | MAX) [COUNT count]
        ZRANDMEMBER zset [count [WITHSCORES]]
        ZUNION #(zset | set)+ [WEIGHTS factor+] [AGGREGATE (SUM | MIN | MAX)] [WITHSCORES]
        ZINTER #(zset | set)+ [WEIGHTS factor+] [AGGREGATE (SUM | MIN | MAX)] [WITHSCORES]
        ZDIFF #(zset | set)+ [WITHSCORES]
        ZUNIONSTORE zset 2 zset (zset | set) [WEIGHTS factor factor] [AGGREGATE (MIN | MAX)]
        ZINTERSTORE zset 2 zset (zset | set) [WEIGHTS factor factor] [AGGREGATE (MIN | MAX)]
        ZDIFFSTORE zset #(zset | set)+
        ZINTERCARD #(zset | set)+ [LIMIT count]
        ! ZSCAN zset (0 | 0 | X) COUNT 100000 [MATCH pattern]
        MULTI ; BZPOPMIN zset+ timeout ; BZPOPMAX zset+ timeout ; EXEC
        MULTI ; BZMPOP timeout #zset+ (MIN | MAX) [COUNT count] ; EXEC
    """,
    "lexical_ranges": """
        ! ZADD lexset ((0 member)+ | (0 many)*)
        ZLEXCOUNT lexset lexbound lexbound
        ZRANGEBYLEX lexset lexbound lexbound [LIMIT count count]
        ZREVRANGEBYLEX lexset lexbound lexbound [LIMIT count count]
        ZRANGE lexset lexbound lexbound BYLEX [REV] [LIMIT count count]
        ! ZRANGESTORE lexset lexset lexbound lexbound BYLEX [REV] [LIMIT count count]
        ZREMRANGEBYLEX lexset lexbound lexbound
    """,
    "sorting": """
        ! RPUSH sortable:list (1 | 2 | 3 | A | B | C)+ ; LTRIM sortable:list -9 -1
        ! ZADD sortable:zset score (1 | 2 | 3 | 10)
        SET weight integer
        HSET weight:h1 F integer
        RPUSH list integer+
        SADD set integer+
        2 SORT (list | set | zset) [LIMIT index index] [ASC | DESC] [ALPHA] [STORE list]
        SORT_RO (list | set | zset) [LIMIT index index] [DESC] [ALPHA] [GET '#']
        2 ! SORT sortable [BY ('weight:*' | NOSORT | 'weight:h*->F')] [LIMIT index index] [DESC] \
            [GET ('#' | 'weight:*' | 'weight:h*->F' | ABSENT)]+ [STORE list]
    """,
    "streams": """
        8 XADD stream [NOMKSTREAM] newid (member value)+
        XADD stream (MAXLEN [=] count | MINID [=] id) newid member value
        XADD clock:0 [MAXLEN 5] * member value
        XLEN stream
        XRANGE stream (- | idbound) (+ | idbound) [COUNT count]
        XREVRANGE stream (+ | idbound) (- | idbound) [COUNT count]
        XDEL stream id+
        XTRIM stream (MAXLEN [= | ~] count | MINID [= | ~] id) [LIMIT count]
        XSETID stream id [ENTRIESADDED count] [MAXDELETEDID id]
        XREAD [COUNT count] STREAMS (stream (id | $) | stream stream id id)
        MULTI ; XREAD BLOCK count STREAMS stream (id | $) ; EXEC
        3 XGROUP CREATE stream group (0 | id | $) [MKSTREAM] [ENTRIESREAD count]
        XGROUP (SETID stream group (id | $) [ENTRIESREAD count] | DESTROY stream group)
        XGROUP (CREATECONSUMER | DELCONSUMER) stream group consumer
        4 XREADGROUP GROUP group consumer [COUNT count] [NOACK] STREAMS stream (> | > | 0 | id)
        XACK stream group id+
        2 XPENDING stream group [[IDLE idle] (- | idbound) (+ | idbound) count [consumer]]
        2 XCLAIM stream group consumer idle id+ [IDLE idle | TIME unixmillis] [RETRYCOUNT count] \
            [FORCE] [JUSTID] [LASTID id]
        XAUTOCLAIM stream group consumer idle (- | idbound) [COUNT count] [JUSTID]
        XINFO STREAM stream [FULL [COUNT count]]
        XINFO (GROUPS stream | CONSUMERS stream group)
    """,
    "hyperloglog": """
        4 ! PFADD hll (member+ | unique* | many*)
        PFADD hll
        ! RPUSH 'hll:list' member ; PFADD 'hll:list'
        2 PFCOUNT (hll | hll | hll | string)+
        ! PFMERGE hll [hll | hll | list]+
        ! GET hll
        ! DEL hll
        ! PFDEBUG (ENCODING | ENCODING | DECODE | DECODE | TODENSE | JUNK) hll
    """,
    "geo": """
        5 ! GEOADD places [NX | XX] [CH] (longitude latitude place)+
        GEOADD list [NX | XX] [CH] 181 latitude place
        GEOPOS places place+
        GEOHASH places place+
        GEODIST places place place [unit]
        GEORADIUS places longitude latitude distance unit [WITHCOORD] [WITHDIST] [WITHHASH] \
            [COUNT count] [ASC | DESC]
        GEORADIUS_RO places longitude latitude distance unit [WITHDIST] [ASC]
        GEORADIUSBYMEMBER places place distance unit [WITHDIST] [COUNT count] [STORE found:0]
        GEORADIUSBYMEMBER_RO places place distance unit [WITHCOORD] [DESC]
        2 GEOSEARCH places (FROMMEMBER place | FROMLONLAT longitude latitude) \
            (BYRADIUS distance unit | BYBOX distance distance unit) [ASC | DESC] \
            [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]
        ! GEOSEARCHSTORE found:0 places FROMMEMBER place BYRADIUS distance unit [COUNT count] \
            [STOREDIST] ; ZRANGE found:0 0 -1 WITHSCORES
    """,
    "scripts": """
        3 EVAL script #string value
        EVAL_RO script #key+
        2 EVALSHA sha #number value
        EVALSHA_RO sha #string value
        SCRIPT (LOAD script | EXISTS sha+)
        ! SCRIPT (FLUSH [SYNC | ASYNC | JUNK] | KILL)
        2 FUNCTION LOAD [REPLACE] library
        FUNCTION (DELETE libraryname | FLUSH [ASYNC] | KILL | STATS | DUMP | RESTORE payload)
        FUNCTION LIST [LIBRARYNAME (libraryname | 't*')] [WITHCODE]
        3 FCALL function #number value
        FCALL_RO function #number value
    """,
}

# Drawn only when named, since Redis 7.0 lacks them.
NEWER = {
    "field_ttls": """
        5 ! HSET timed (member (value | integer))+
        ! HSET timed (many manyints)*
        ! HDEL timed member+
        ! HINCRBY timed member 1
        ! HGETALL timed
        ! HEXPIRE timed seconds [NX | XX | GT | LT] FIELDS #member+
        ! HPEXPIRE timed millis [NX | XX | GT | LT] FIELDS #(member | many)+
        ! HEXPIREAT timed unixseconds [NX | XX | GT | LT] FIELDS #member+
        ! HPEXPIREAT timed unixmillis [NX | XX | GT | LT] FIELDS #member+
        ! HPERSIST timed FIELDS #member+
        ! HGETDEL timed FIELDS #member+
        ! HGETEX timed [EX seconds | PX millis | PXAT unixmillis | PERSIST] FIELDS #member+
        ! HSETEX timed [FNX | FXX] [EX seconds | EXAT unixseconds | KEEPTTL] FIELDS 1 member value
        2 ! (HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME) timed FIELDS #member+
    """,
    "newer_options": """
        2 SET string (1 | 'a' | value IFEQ (1 | 'a') [GET] [EX seconds | KEEPTTL])
        2 MSETEX 2 string value string value [NX | XX] [EX seconds | PX millis | KEEPTTL]
        ZADD zset (float member)+
        ZRANK zset member WITHSCORE
        ZREVRANK zset member WITHSCORE
        HSET hash member value
        ! HSCAN hash 0 COUNT 100000 [MATCH pattern] NOVALUES
        XADD stream newid member value
        ! XREAD [COUNT count] STREAMS stream '+'
    """,
}

# Those that must not be put into a transaction or a script, or that store nothing. Redis counts a
# hit for every key that SCAN TYPE looks at, and we do not, so the counters are reset after it.
SESSION = {
    "transactions": """
        3 WATCH key+
        UNWATCH
        ! EXEC
        ! DISCARD
        ! MULTI ; MULTI ; WATCH key ; EXEC
        MULTI ; SET string value ; DISCARD
        ! MULTI ; (SYNC | PSYNC ? -1 | SAVE | SHUTDOWN) ; EXEC
        ! MULTI ; NOSUCH value ; INCR number ; EXEC
    """,
    "connection": """
        PING [value]
        ECHO value
        TIME
        NOSUCH member+
        ! HELLO [protocol [SETNAME member] | 4 | X | protocol AUTH user X | protocol JUNK]
        ! RESET ; HELLO protocol
        ! AUTH [user | 'default'] WRONG
        ! CLIENT TRACKING ON OPTIN ; CLIENT CACHING (YES | NO) ; CLIENT TRACKING OFF
        ! CLIENT (SETNAME member | GETNAME | ID | INFO | LIST | GETREDIR | TRACKINGINFO | UNPAUSE)
        ! CLIENT (NO-EVICT (ON | OFF | X) | REPLY (ON | X) | CACHING (YES | X) | PAUSE (X | -1 | 0))
        ! CLIENT (TRACKING (OFF | X | ON REDIRECT 999999 | ON PREFIX A | ON OPTIN OPTOUT) | JUNK)
        ! CLIENT (KILL (ID (999999 | X) | 127.0.0.1:1 | TYPE X | USER X) | UNBLOCK (999999 | X))
        ! WAIT (0 | X) (0 | -1)
        ASKING
        READONLY
        READWRITE
        2 CLUSTER (INFO | NODES | SLOTS | SHARDS | LINKS | MYID | HELP | KEYSLOT key | RESET)
        2 CLUSTER (ADDSLOTS | DELSLOTS | COUNTKEYSINSLOT | COUNT-FAILURE-REPORTS | FORGET) count
        2 CLUSTER (REPLICAS | SLAVES | REPLICATE | SET-CONFIG-EPOCH) count
        2 CLUSTER (ADDSLOTSRANGE | DELSLOTSRANGE | GETKEYSINSLOT | MEET | SETSLOT) count count
        CLUSTER (BUMPEPOCH | FAILOVER | FLUSHSLOTS | SAVECONFIG)
    """,
    "pubsub": """
        PUBLISH channel value
        SPUBLISH channel value
        PUBSUB (CHANNELS [pattern] | NUMSUB channel+ | NUMPAT)
        PUBSUB (SHARDCHANNELS [pattern] | SHARDNUMSUB channel+)
        ! SUBSCRIBE channel ; PING [value] ; PUBSUB (CHANNELS | NUMSUB channel) ; UNSUBSCRIBE
        ! PSUBSCRIBE pattern ; GET 'absent' ; PUBSUB NUMPAT ; PUNSUBSCRIBE
        ! SSUBSCRIBE channel ; PUBSUB SHARDCHANNELS ; SUNSUBSCRIBE
        ! UNSUBSCRIBE [channel] ; PUNSUBSCRIBE [pattern] ; SUNSUBSCRIBE [channel]
    """,
    "administration": """
        3 ! ACL SETUSER user rule+
        2 ! ACL (GETUSER user | DRYRUN user (GET | SET 'k1') ('k1' | 'r1' | 'w1'))
        ! ACL (DELUSER user | USERS | WHOAMI | CAT [JUNK] | GENPASS [count] | LOG (RESET | X))
        ! ACL (LIST | LOAD | SAVE)
        ! CONFIG SET 'maxmemory-samples' (count | X) ; CONFIG GET 'maxmemory-samples'
        ! CONFIG (SET JUNK 1 | SET 'databases' 1 | GET JUNK | RESETSTAT | REWRITE | SET 'hz')
        COMMAND (GETKEYS | GETKEYSANDFLAGS) commandname key+
        ! COMMAND (COUNT | INFO NOSUCH | DOCS NOSUCH | LIST FILTERBY (PATTERN 'zr*' | JUNK X))
        ! SLOWLOG (RESET | LEN | GET (0 | X | -2))
        ! LATENCY (RESET | LATEST | HISTORY X | GRAPH X | DOCTOR | HISTOGRAM NOSUCH)
        ! MEMORY (DOCTOR | PURGE | MALLOC-STATS | STATS | JUNK)
        ! MODULE (LIST | UNLOAD X | LOAD X | LOADEX X)
        ! DEBUG (DIGEST-VALUE key+ | JUNK | SLEEP 0 | PROTOCOL (DOUBLE | MAP | TRUE | BIGNUM | X))
        ! SCAN 0 COUNT 100000 TYPE (STRING | LIST | ZSET | STREAM) ; CONFIG RESETSTAT
        ! INFO [SERVER | KEYSPACE]
        ! LASTSAVE
        ! LOLWUT
        ! ROLE
        ! REPLICAOF (NO ONE | 127.0.0.1 X) ; SLAVEOF NO ONE
        ! REPLCONF (JUNK | JUNK X | LISTENING-PORT (X | 1))
        ! FAILOVER (ABORT | JUNK | TIMEOUT 0)
        ! SHUTDOWN (JUNK | ABORT | SAVE NOSAVE)
        ! BGSAVE JUNK ; SAVE JUNK ; BGREWRITEAOF JUNK ; PFSELFTEST JUNK
        ! MIGRATE 127.0.0.1 1 absent:0 (0 | X) (10 | X) [COPY | JUNK | KEYS absent:1]
        ! RESTORE-ASKING key 0 payload [REPLACE]
        ! (ACL | CLIENT | COMMAND | CONFIG | FUNCTION | LATENCY | MEMORY | MODULE | OBJECT \
            | PUBSUB | SCRIPT | SLOWLOG | XGROUP | XINFO) HELP
    """,
}
