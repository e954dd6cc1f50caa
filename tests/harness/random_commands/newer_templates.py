"""The syntax of what only Redis 8, or only Valkey, has. See templates.py."""

OF_REDIS_8 = {
    "conditions": """
        3 SET string (1 | 'a' | 'b')
        2 SET string value (IFEQ | IFNE) (1 | 'a' | member) [GET] [EX seconds | KEEPTTL]
        2 ! SET string (1 | 'a') (IFDEQ | IFDNE) digest [PX millis | KEEPTTL]
        2 DELEX string [(IFEQ | IFNE) (1 | 'a' | member) | (IFDEQ | IFDNE) digest]
        DIGEST string
        3 INCREX number [BYINT integer] [SATURATE] [LBOUND integer] [UBOUND integer] \
            [EX seconds [ENX] | PX millis | PXAT unixmillis [ENX] | PERSIST]
        2 INCREX number BYFLOAT float [SATURATE] [LBOUND float] [UBOUND float] [EX seconds [ENX]]
    """,
    "combinations": """
        2 SET bits value
        2 BITOP (DIFF | DIFF1 | ANDOR | ONE) bits bits+
        2 ZADD zset (score member)+
        ZUNION #(zset | set)+ [WEIGHTS factor+] AGGREGATE COUNT WITHSCORES
        ZINTER #(zset | set)+ AGGREGATE COUNT WITHSCORES
        ZUNIONSTORE zset 2 zset (zset | set) [WEIGHTS factor factor] AGGREGATE COUNT
        ZINTERSTORE zset 2 zset (zset | set) [WEIGHTS factor factor] AGGREGATE COUNT
    """,
    "stream_references": """
        10 XADD stream newid member value
        2 XGROUP CREATE stream group (0 | $) MKSTREAM
        4 XREADGROUP GROUP group consumer [COUNT count] STREAMS stream >
        2 ! XREADGROUP GROUP group consumer CLAIM idle [NOACK] STREAMS stream (> | > | 0)
        2 XACK stream group id*
        2 XDELEX stream [KEEPREF | DELREF | ACKED] IDS #(id+ | id id id id id id id id)
        2 XACKDEL stream group [KEEPREF | DELREF | ACKED] IDS #(id+ | id id id id id id id id)
        3 XNACK stream group (SILENT | FAIL | FATAL) IDS #(id+ | id id id id id id id id) \
            [RETRYCOUNT count] [FORCE]
        XTRIM stream (MAXLEN [=] count | MINID [=] id) (KEEPREF | DELREF | ACKED)
        XTRIM stream (MAXLEN ~ count | MINID ~ id) [LIMIT count] (KEEPREF | DELREF | ACKED)
        XADD stream (KEEPREF | DELREF | ACKED) (MAXLEN count | MINID id) newid member value
        XPENDING stream group [[IDLE idle] - + 1000]
        XAUTOCLAIM stream group consumer idle - [COUNT count] [JUSTID]
        XCLAIM stream group consumer idle id+
        XINFO (STREAM stream FULL | GROUPS stream)
    """,
    "idempotent_streams": """
        6 ! XADD once (IDMP producer member | IDMPAUTO producer) * (member (1 | 2))+
        XADD once (IDMP producer member | IDMPAUTO producer) 0-1 member value
        XCFGSET once [IDMP-MAXSIZE count] [IDMP-DURATION (0 | 86400)]
        ! DEL once:0 ; XADD once:0 9900000000000 F V ; \
            XIDMPRECORD once:0 producer member (9900000000000 | 0-1)
        ! XLEN once
        ! XTRIM once MAXLEN 3
        ! COPY once once REPLACE
    """,
}

OF_VALKEY = {
    "valkey_forms": """
        3 SET string (1 | 'a' | 'b')
        BITCOUNT string index
        2 DELIFEQ string (1 | 'a' | member)
        ZADD zset (score member)+
        ! ZSCAN zset 0 COUNT 100000 [MATCH pattern] NOSCORES
        2 ! HSETEX timed (NX | XX) [FNX | FXX] [EX 100000 | KEEPTTL] FIELDS 1 member value
        ! DEL timed
        3 ! GEOADD places (longitude latitude place)+
        2 ! GEOSEARCH places BYPOLYGON (3 | 4 longitude latitude) longitude latitude \
            longitude latitude longitude latitude [ASC | DESC] [WITHDIST]
        ! SCRIPT (LOAD script | SHOW sha)
        EVAL 'return server.call("strlen", KEYS[1])' 1 string
    """,
}

SESSION_OF_BOTH = {
    "newer_connection": """
        CLIENT SETINFO (LIB-NAME | LIB-VER) member
        ! CLIENT NO-TOUCH (ON | OFF | X)
        ! CLIENT KILL MAXAGE (0 | X | 999999999)
        ! WAITAOF (0 | 2 | X) (0 | -1) (0 | -1)
        ! CLUSTER MYSHARDID
        ! EVAL 'return redis.call("blpop", KEYS[1], 0)' 1 list
        ! EVAL 'return redis.call("xread", "block", 0, "streams", KEYS[1], "$")' 1 stream
    """,
}

SESSION_OF_REDIS_8 = {
    "hot_keys": """
        ! HOTKEYS START METRICS (1 CPU | 1 NET | 2 CPU NET | 2 NET NET | 1 X | 3) [COUNT count] \
            [SAMPLE count] [SLOTS 1 1 | JUNK]
        ! HOTKEYS (STOP | STOP | RESET | GET | HELP)
    """,
}

SESSION_OF_VALKEY = {
    "valkey_connection": """
        ! CLIENT (CAPA (REDIRECT | X)+ | IMPORT-SOURCE (ON | OFF))
        3 ! CLIENT (LIST | KILL) NAME ABSENT (IDLE (1 | 0 | X) | FLAGS (N | Z) | DB db | CAPA X \
            | NOT-TYPE (PRIMARY | X) | NOT-ID 1 2 | NOT-USER X | LIB-NAME X | IP X)+
        ! COMMANDLOG (GET count | LEN | RESET) (SLOW | LARGE-REQUEST | X)
        ! COMMANDLOG HELP
        ! BGSAVE CANCEL
    """,
}
