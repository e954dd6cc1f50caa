import { page } from "./frame.js";
import { bars, graph, heatMap, lanes } from "./panels.js";
import { mean, of, perStep, quantile, rate } from "./promql.js";

const SYNCS = "cowbell_fsync_duration_seconds";

export const disk = page({
  uid: "cowbell-disk",
  title: "Disk and replication",
  description: "How long one server's writes take to reach its disk and its replicas.",
  servers: "one",
  rows: {
    Syncs: [
      heatMap("AOF sync time", "Each sync of the append-only file, timed in the kernel.", SYNCS, 'file="aof"'),
      heatMap("Snapshot sync time", "Each sync of an RDB file, by the server or its children.", SYNCS, 'file="rdb"'),
      graph("Sync time", "By kind of file. A gap means no syncs.", "s", {
        "{{file}} p99": quantile(0.99, SYNCS),
        "{{file}} mean": mean(SYNCS),
      }),
    ],
    Durability: [
      graph("Waiting for the disk", "A hung sync shows here while it hangs. Only Cowbell reports the oldest write.", "s", {
        "oldest sync in flight": of("cowbell_fsync_in_flight_seconds"),
        "oldest write not on disk": of("cowbell_aof_unsynced_seconds"),
      }),
      graph("AOF size", "A rewrite brings the size back to that of the data.", "bytes", {
        now: of("redis_aof_current_size_bytes"),
        "after the latest rewrite": of("redis_aof_base_size_bytes"),
      }),
      lanes("Outcomes", "Whether the latest attempt of each kind worked.", {
        snapshot: of("redis_rdb_last_bgsave_status"),
        "AOF rewrite": of("redis_aof_last_bgrewrite_status"),
        "AOF write": of("redis_aof_last_write_status"),
      }, [["failed", "red"], ["ok", "green"]]),
    ],
    "As a primary": [
      graph("Replica lag", "The part of the stream that each replica has not acknowledged.", "bytes",
        { "{{replica}}": of("cowbell_replica_lag_bytes") }),
      bars("Resyncs", "Each full sync costs a fork. Repeated ones mean that the backlog or a buffer is too small.", "short",
        { "{{result}}": perStep("cowbell_syncs_total") }),
      graph("Stream", "The backlog covers a broken link for its size divided by this rate.", "Bps",
        { written: rate("redis_master_repl_offset") }),
    ],
    "As a replica": [
      lanes("Link", "Whether this replica is in step with its primary.",
        { "{{master_host}}:{{master_port}}": of("redis_master_link_up") }, [["down", "red"], ["up", "green"]]).span(12),
      graph("Silence", "Time since the primary last sent anything. An idle one pings every 10 s.", "s",
        { "{{master_host}}:{{master_port}}": `${of("redis_master_last_io_seconds_ago")} >= 0` }).span(12),
    ],
  },
});
