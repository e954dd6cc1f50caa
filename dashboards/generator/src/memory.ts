import { page } from "./frame.js";
import { bars, figure, graph, heatMap, stack } from "./panels.js";
import { hitRatio, of, perStep, rate, ratio } from "./promql.js";

const expired = `sum without (path) (${rate("cowbell_expired_keys_total")})`;

export const memory = page({
  uid: "cowbell-memory",
  title: "Memory",
  description: "How keys enter and leave one server: use, eviction, expiry and lazy free.",
  servers: "one",
  rows: {
    Now: [
      figure("Used", "Memory that the server has allocated.", "bytes", of("redis_memory_used_bytes")),
      figure("Limit", "`maxmemory`, if it is set.", "bytes", `${of("redis_memory_max_bytes")} > 0`),
      figure("Share of the limit", "A cache rests near 100%.", "percentunit", of("cowbell_memory_used_ratio")),
      figure("Keys", "Keys in all databases.", "short", `sum(${of("redis_db_keys")})`),
      figure("Evictable", "Share of the keys that the policy may evict.", "percentunit",
        of("cowbell_evictable_keys_ratio")),
      figure("Hit ratio", "Share of recent look-ups that found their key.", "percentunit", hitRatio),
    ],
    Use: [
      graph("Memory", "Resident memory well above used memory is fragmentation, or not yet given back.", "bytes", {
        used: of("redis_memory_used_bytes"),
        resident: of("redis_memory_used_rss_bytes"),
        limit: `${of("redis_memory_max_bytes")} > 0`,
      }),
      graph("Overhead", "Memory that holds no keys or values.", "bytes", {
        "all overhead": of("redis_memory_used_overhead_bytes"),
        "client buffers": of("redis_mem_clients_normal"),
        "not counted for eviction": of("redis_mem_not_counted_for_eviction_bytes"),
      }),
      graph("Keys", "Keys in each database, and those of them that have a deadline.", "short", {
        "{{db}}": `${of("redis_db_keys")} > 0`,
        "{{db}} with a TTL": `${of("redis_db_keys_expiring")} > 0`,
      }),
    ],
    Eviction: [
      graph("Evictions", "Keys evicted a second. Only Cowbell reports the cause.", "ops", {
        all: rate("redis_evicted_keys_total"),
        "{{cause}}": rate("cowbell_evicted_keys_total"),
      }),
      heatMap("Idle time of victims", "Victims that were used seconds ago mean that the cache is too small. Cowbell only.",
        "cowbell_evicted_idle_seconds"),
      graph("Evictable share", "When this reaches zero in a full server, writes fail with OOM.", "percentunit",
        { evictable: of("cowbell_evictable_keys_ratio") }).max(1),
    ],
    "Storms and size": [
      stack("Storm in progress", "By its cause so far. `cowbell report` names the client and the keys.", "none",
        { "{{cause}}": of("cowbell_eviction_storm_ongoing") }).max(1),
      bars("Keys lost to storms", "Counted when each storm ends, by its cause.", "short",
        { "{{cause}}": perStep("cowbell_eviction_storm_keys_total") }),
      graph("Misses at other sizes", "The forecast share of reads that miss, at multiples of `maxmemory`. Lines that lie together mean that more memory will not help. Cowbell only.", "percentunit", {
        "{{scale}} × maxmemory": of("cowbell_forecast_miss_ratio"),
        "adaptive policy": of("cowbell_forecast_adaptive_miss_ratio"),
      }),
    ],
    Expiry: [
      graph("Expiries", "Keys removed a second. Only Cowbell reports whether an access or the sweep found them.", "ops", {
        all: rate("redis_expired_keys_total"),
        "{{path}}": rate("cowbell_expired_keys_total"),
      }),
      graph("Overdue keys", "Keys that still hold memory after their deadline. Cowbell only.", "short",
        { overdue: of("cowbell_overdue_keys") }),
      graph("Expiry lag", "Mean time from a key's expiry to its removal. Cowbell only.", "s",
        { lag: ratio(rate("cowbell_expiry_lag_seconds_total"), expired) }),
    ],
    Cost: [
      stack("Upkeep", "Share of the command thread's time. Only Cowbell reports that of eviction.", "percentunit", {
        eviction: rate("cowbell_eviction_cpu_seconds_total"),
        expiry: rate("cowbell_expiry_cpu_seconds_total"),
      }),
      graph("Lazy free", "Large values that wait for the background thread to free them.", "short",
        { values: of("redis_lazyfree_pending_objects") }),
      graph("Look-ups", "Misses that rise with evictions are what a small cache costs.", "ops", {
        hits: rate("redis_keyspace_hits_total"),
        misses: rate("redis_keyspace_misses_total"),
      }),
    ],
  },
});
