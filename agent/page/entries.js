// Saves, stalls, storms, a server's own events and the tuner's changes, in one shape.

import {durationText, plural, sentence, sizeText, wordsOf} from "./format.js";

/** Causes of one family share a colour. Each has a lane of its own, which names it. */
const CAUSE_COLOURS = new Map(Object.entries({
  fork: "teal", cow: "teal", disk: "blue", blocked: "blue", network: "blue",
  reclaim: "purple", swap: "purple", eviction: "purple", expiry: "purple",
  slow_command: "amber", busy: "amber", cpu_wait: "orange", cpu_throttling: "orange", steal: "orange",
  stopped: "red", paused: "red",
}));
/** @type {Record<ServerEvent["kind"], [title: string, colour: string]>} */
const EVENTS = {
  outage: ["Outage", "red"],
  no_answer: ["No answer", "orange"],
  no_access: ["No access", "amber"],
  loading: ["Loading", "blue"],
  restart: ["Restart", "ink"],
  role: ["Role change", "purple"],
  unwatched: ["Not watched", "grey"],
};
const SAVE_TITLES = new Map([["rdb", "RDB save"], ["aof", "AOF rewrite"], ["sync", "Full sync"]]);

/** @param {Omit<Timed, "id">} record */
function spanOf({started_unix_ms: from, duration_seconds: seconds}) {
  return {from, to: from + 1000 * seconds};
}

/** @param {StallSummary} stall @returns {Entry} */
export function stallEntry(stall) {
  const title = `Stall: ${wordsOf(stall.cause)}`;
  return {kind: "stall", id: stall.id, ...spanOf(stall), ongoing: false,
          title, detail: sentence(stall.evidence),
          lane: title, colour: CAUSE_COLOURS.get(stall.cause) ?? "grey"};
}

/** @param {Target} target @returns {Entry[]} */
export function ongoingStallEntries({ongoing_stall: stall}) {
  if (!stall) return [];
  const doing = new Map([
    ["running", "is running, and has not come back to its clients"], ["stopped", "is stopped"],
    ["cpu_wait", "is waiting for a CPU"], ["blocked", "is asleep in a system call"],
  ]).get(stall.state) ?? "has not replied";
  return [{kind: "stall", id: stall.id, ...spanOf(stall), ongoing: true, title: "Stall in progress",
           detail: `The server ${doing}.`, lane: "Stall in progress", colour: "red"}];
}

/** @param {StormSummary} storm @returns {Entry} */
export function stormEntry(storm) {
  return {kind: "storm", id: storm.id, ...spanOf(storm), ongoing: storm.ongoing,
          title: `Storm: ${wordsOf(storm.cause)}`, lane: "Storms", colour: "pink",
          detail: `${plural(storm.evicted_keys, "key")} evicted. ${storm.evidence}`};
}

/** @param {SaveSummary} save @returns {Entry} */
export function saveEntry(save) {
  const failed = ["failed", "killed", "abandoned"].includes(save.outcome);
  const figures = [
    save.detail,
    save.fork_seconds !== undefined && `the fork took ${durationText(save.fork_seconds)}`,
    save.extra_memory_bytes !== undefined && `it needed ${sizeText(save.extra_memory_bytes)} more memory`,
  ];
  return {kind: "save", id: String(save.started_unix_ms), ...spanOf(save),
          ongoing: save.outcome === "running",
          title: (SAVE_TITLES.get(save.kind) ?? "Save") + (failed ? `: ${save.outcome}` : ""),
          detail: sentence(figures.filter(Boolean).join("; ")), lane: "Saves",
          colour: failed ? "red" : "teal"};
}

/** @param {ServerEvent} event @returns {Entry} */
export function eventEntry(event) {
  const [title, colour] = EVENTS[event.kind];
  const detail = event.kind === "unwatched" ? "the agent was not running, or had other targets" : event.detail;
  return {kind: "event", id: `${event.kind}-${event.from_unix_ms}`, from: event.from_unix_ms,
          to: event.to_unix_ms, ongoing: event.ongoing, title, detail: sentence(detail),
          lane: title, colour};
}

/** @param {Tuning} tuning @param {Target} target @returns {Entry[]} */
export function changeEntries(tuning, target) {
  return tuning.changes.filter((change) => [target.target, ""].includes(change.target)).map((change) => ({
    kind: "change", id: `${change.id}-${change.began_unix_ms}`, from: change.began_unix_ms,
    to: change.began_unix_ms, ongoing: false, title: `Tuner: ${change.knob}`, lane: "Tuner", colour: "green",
    detail: `${change.from} → ${change.to}${change.target ? "" : ", host-wide"}: ${wordsOf(change.state)}. ` +
            `${change.evidence} ${change.outcome}`,
  }));
}

/** All that falls in the timeline's range. @param {ServerData | RecordData} data */
export function entriesOf({timeline, target, tuning}) {
  const stalls = timeline.stalls.map(stallEntry);
  stalls.push(...ongoingStallEntries(target).filter(({id}) => !stalls.some((each) => each.id === id)));
  // A silence that a stall's record covers would be the same thing twice.
  const isExplained = (/** @type {Entry} */ event) => event.id.startsWith("no_answer") && stalls.some(
    (stall) => Math.min(stall.to, event.to) - Math.max(stall.from, event.from) > 0.8 * (event.to - event.from));
  return [
    ...timeline.events.map(eventEntry).filter((event) => !isExplained(event)), ...stalls,
    ...timeline.saves.map(saveEntry), ...timeline.storms.map(stormEntry), ...changeEntries(tuning, target),
  ].filter(({from, to}) => to >= timeline.from_unix_ms && from <= timeline.to_unix_ms);
}

/** Nothing for what takes no time. @param {Entry} entry */
export function lengthText({from, to, ongoing}) {
  return to > from ? durationText((to - from) / 1000) + (ongoing ? " so far" : "") : "";
}
