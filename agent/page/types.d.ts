// The agent's JSON, as far as the page reads it. docs/agent.md and docs/status-page.md describe it.

type Severity = "ok" | "note" | "warning" | "critical";
type State = "up" | "loading" | "stalled" | "down" | "no_access";

interface Finding { target?: string; check: string; severity: Severity; evidence: string; fix: string }

interface Agent {
  version: string;
  now_unix_ms: number;
  listen: string;
  tool: string;
  keeps_history: boolean;
  kernel: string;
  thp_mode?: string;
  probes: {probe: string; mechanism: string; attached: boolean; obstacle: string}[];
  findings: Finding[];
}

interface Target {
  target: string;
  target_options?: string;
  labels?: Record<string, string>;
  origin: string;
  state: State;
  state_since_unix_ms?: number;
  problem?: string;
  severity: Severity;
  problems: string[];
  worst_finding?: Finding;
  stalls_last_hour: {count: number; longest_seconds: number};
  polled_unix_ms?: number;
  product?: string;
  version?: string;
  role?: string;
  mode?: string;
  policy?: string;
  pid?: number;
  keys?: number;
  clients?: number;
  used_memory_bytes?: number;
  maxmemory_bytes?: number;
  resident_bytes?: number;
  page_table_bytes?: number;
  headroom_bytes?: number;
  thp?: {verdict: string; meaning: string};
  activity?: {commands_per_second: number; hits_per_second: number; misses_per_second: number};
  ongoing_stall?: {id: string; started_unix_ms: number; duration_seconds: number; state: string};
  running_save?: Save;
  forecast: {fork_seconds?: number; extra_memory_bytes?: number; fits?: boolean};
  miss_curve?: MissCurve;
}

interface Timed { id: string; started_unix_ms: number; duration_seconds: number }

interface StallSummary extends Timed { cause: string; evidence: string }
interface Stack { part: string; seconds: number; frames: string[] }
interface Stall extends StallSummary {
  advice: string;
  split_seconds?: Record<string, number>;
  stacks?: Stack[];
  command?: string;
  work?: string;
  io_thread?: string;
  pattern?: string;
  coincides?: string;
}

interface SaveSummary extends Omit<Timed, "id"> {
  kind: string;
  outcome: string;
  detail: string;
  fork_seconds?: number;
  extra_memory_bytes?: number;
}
interface Save extends SaveSummary {
  probed: boolean;
  fork_page_table_seconds?: number;
  fork_reclaim_seconds?: number;
  fork_off_cpu_seconds?: number;
  page_table_bytes?: number;
  dataset_bytes?: number;
  cow_faults?: number;
  copied_bytes?: number;
  copied_after_exit_bytes?: number;
  fault_seconds?: number;
  amplification?: number;
  sync_seconds?: number;
  changes_per_second?: number;
  copy_curve: [seconds: number, bytes: number][];
}

interface MissCurve {
  points: {scale: number; bytes: number; miss_ratio: number}[];
  adaptive_miss_ratio?: number;
  reads: number;
}
interface StormSummary extends Timed { cause: string; evidence: string; evicted_keys: number; ongoing: boolean }
interface Storm extends StormSummary {
  advice: string;
  policy: string;
  maxmemory_bytes: number;
  keys_before: number;
  evicted_bytes: number;
  estimated: string[];
  hit_ratio_before?: number;
  hit_ratio_during?: number;
  victim_idle?: {up_to_seconds?: number; keys: number}[];
  clients: {address: string; name: string; command: string; written_bytes?: number; buffer_bytes?: number}[];
  commands: {command: string; calls: number}[];
  grown_prefixes: {prefix: string; bytes: number}[];
  evicted_prefixes: {prefix: string; bytes: number}[];
  miss_curve?: MissCurve;
}

interface Sums {
  commands: number;
  evicted_keys: number;
  expired_keys: number;
  hits: number;
  misses: number;
  timed_commands: number;
  command_seconds: number;
}
interface Sample extends Sums {
  from_unix_ms: number;
  to_unix_ms: number;
  silent: boolean;
  slowest_reply_seconds?: number;
  used_memory_bytes?: number;
  maxmemory_bytes?: number;
}
interface ServerEvent {
  kind: "outage" | "no_answer" | "no_access" | "loading" | "restart" | "role" | "unwatched";
  from_unix_ms: number;
  to_unix_ms: number;
  ongoing: boolean;
  detail: string;
}
interface Timeline {
  from_unix_ms: number;
  to_unix_ms: number;
  samples: Sample[];
  totals: Sums;
  events: ServerEvent[];
  saves: SaveSummary[];
  stalls: StallSummary[];
  storms: StormSummary[];
}

interface Change {
  id: number;
  knob: string;
  target: string;
  from: string;
  to: string;
  evidence: string;
  state: string;
  outcome: string;
  began_unix_ms: number;
}
interface Tuning {
  mode: string;
  problem: string;
  advice: {
    knob: string; scope: string; target: string; current: string; proposed: string;
    evidence: string; gain: string; command: string; obstacle: string;
  }[];
  changes: Change[];
}

// The page's own.

interface View { tag: string; props: Props; children: Child[] }
type Props = Record<string, unknown>;
type Child = View | string | false | null | undefined | Child[];

type RecordKind = "stall" | "storm" | "save" | "event" | "change";

// Anything on a timeline.
interface Entry {
  kind: RecordKind;
  id: string;
  from: number;
  to: number;
  ongoing: boolean;
  title: string;
  detail: string;
  lane: string;
  colour: string;
}

interface FleetData { view: "fleet"; agent: Agent; targets: Target[] }
interface ServerData {
  view: "server";
  agent: Agent;
  target: Target;
  findings: Finding[];
  tuning: Tuning;
  timeline: Timeline;
  range: string;
}
interface RecordData {
  view: "record";
  agent: Agent;
  target: Target;
  tuning: Tuning;
  entry: Entry;
  timeline: Timeline;
  stall?: Stall;
  storm?: Storm;
  save?: Save;
}
interface MissingData { view: "missing"; agent: Agent; why: string }
type Data = FleetData | ServerData | RecordData | MissingData;
