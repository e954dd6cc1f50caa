import { page } from "./frame.js";
import { figure, graph, lanes, list } from "./panels.js";
import { HOST, hitRatio, of, rate } from "./promql.js";

const NAME = "{{instance}} {{target}}";
const state = (name: string) => of("cowbell_target_state", `state=~"${name}"`);
const stateNumber = ["loading", "stalled", "down", "no_access"]
  .map((name, index) => `${index + 1} * sum by (instance, target) (${state(name)})`)
  .join(" + ");

/** A line for each server, which leads to that server on the dashboard `uid`. */
function perServer(uid: string, ...[title, description, unit, expr]: Parameters<typeof figure>) {
  const server = "var-instance=${__field.labels.instance}&var-target=${__field.labels.target}";
  const url = `/d/${uid}?${server}&\${datasource:queryparam}&\${__url_time_range}`;
  return graph(title, description, unit, { [NAME]: expr })
    .overrideByFieldType("number", [{ id: "links", value: [{ title: "Open this server", url }] }]);
}

/** A lane for each server, or for each value of `label` in it, from a gauge that is 1 when all is well. */
function health(title: string, description: string, metric: string, label?: string) {
  const lane = `min by (${["instance", "target", label ?? []].flat().join(", ")}) (${of(metric)})`;
  return lanes(title, description, { [label ? `${NAME} {{${label}}}` : NAME]: lane }, [["down", "red"], ["up", "green"]]);
}

export const fleet = page({
  uid: "cowbell-fleet",
  title: "Fleet",
  description: "Every server that the agents watch: which needs attention, and why.",
  servers: "many",
  rows: {
    Now: [
      figure("Servers up", "Servers that answer commands.", "short", `sum(${state("up")})`),
      figure("Stalled or down", "Servers that do not answer, or refuse connections.", "short",
        `sum(${state("stalled|down")})`, 1),
      figure("Saves that will not fit", "Servers whose next save needs more memory than is free.", "short",
        `sum(1 - ${of("cowbell_forecast_fits")})`, 1),
      figure("Commands", "Commands a second, over all servers.", "ops",
        `sum(${rate("redis_commands_processed_total")})`),
      figure("Memory", "Memory in use, over all servers.", "bytes", `sum(${of("redis_memory_used_bytes")})`),
      figure("Keys", "Keys in all databases of all servers.", "short", `sum(${of("redis_db_keys")})`),
      list("Firing alerts", "Cowbell's alerts on these agents. Each has a section in alerts.md.",
        `count by (alertname, severity, instance, target) (ALERTS{${HOST}, alertname=~"Cowbell.*", alertstate="firing"})`),
      list("Findings", "What `cowbell doctor` warns of. Run it on the host for the evidence and the fix.",
        `count by (check, severity, instance, target) (${of("cowbell_finding")} == 1)`),
    ],
    Service: [
      lanes("State", "A stalled server has a process and a socket, but does not answer.", { [NAME]: stateNumber },
        [["up", "green"], ["loading", "blue"], ["stalled", "orange"], ["down", "red"], ["no access", "purple"]]),
      perServer("cowbell-saves", "Time stalled", "Share of the time in which the command thread kept clients waiting.",
        "percentunit", `sum without (cause) (${rate("cowbell_stall_seconds_total")})`),
      perServer("cowbell-saves", "Latest fork", "No command runs during a fork. This is the server's own figure.",
        "s", of("redis_latest_fork_seconds")),
      perServer("cowbell-memory", "Commands", "Commands a second.", "ops", rate("redis_commands_processed_total")),
      perServer("cowbell-memory", "Hit ratio", "Share of look-ups that found their key. A gap means no look-ups.",
        "percentunit", hitRatio),
      perServer("cowbell-memory", "Clients", "Open client connections.", "short", of("redis_connected_clients")),
    ],
    Clients: [
      perServer("cowbell-memory", "Rejected connections", "Clients turned away a second, usually at maxclients.", "ops",
        rate("redis_rejected_connections_total")),
      perServer("cowbell-memory", "OOM replies", "Commands refused a second for lack of memory.", "ops",
        rate("cowbell_oom_errors_total")),
      graph("Stalls by cause", "Stalls a minute, over all servers.", "short",
        { "{{cause}}": `60 * sum by (cause) (${rate("cowbell_stalls_total")})` }),
    ],
    "Replicas, clusters and Sentinel": [
      health("Replication links", "Whether each replica is in step with its primary.", "redis_master_link_up"),
      health("Cluster state", "Whether each node finds every slot served.", "redis_cluster_state"),
      health("Primaries", "Whether each Sentinel finds the primaries that it monitors well.",
        "redis_sentinel_master_status", "master_name"),
      perServer("cowbell-disk", "Replica lag", "The stream that a primary's furthest replica has not acknowledged.", "bytes",
        `max without (replica) (${of("cowbell_replica_lag_bytes")})`),
      perServer("cowbell-memory", "Slots served", "As each node sees it. A whole cluster has 16384.", "none",
        of("redis_cluster_slots_ok")),
      graph("Sentinels in touch", "The fewest working Sentinels that any one of them counts.", "short",
        { "{{master_name}}": `min by (master_name) (${of("redis_sentinel_master_ok_sentinels")})` }),
    ],
    Memory: [
      perServer("cowbell-memory", "Share of maxmemory", "A cache rests near 100%. Servers with no limit are left out.",
        "percentunit", of("cowbell_memory_used_ratio")),
      perServer("cowbell-memory", "Evictions", "Keys evicted a second.", "ops", rate("redis_evicted_keys_total")),
      perServer("cowbell-memory", "Expiries", "Keys removed a second because their TTL ran out.", "ops",
        rate("redis_expired_keys_total")),
    ],
    Agents: [
      list("Servers", "The product and version of each server.",
        `count by (instance, target, product, version) (${of("cowbell_target_info")})`),
      list("Where they run", "How each server came to be watched, and its unit, container or pod.",
        `count by (instance, target, origin, unit, namespace, pod, container) (${of("cowbell_target_origin")})`),
      list("Roles", "Each server's role, and whether it is a cluster node or a Sentinel.",
        `count by (instance, target, role, redis_mode) (${of("redis_instance_info")})`),
      list("Probes", "How each measurement is made. One with the mechanism `none` is off, and its panels are empty.",
        `count by (instance, probe, mechanism) (cowbell_probe_attached{${HOST}})`),
    ],
  },
});
