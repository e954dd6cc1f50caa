// Asks the agent for all that the present address needs.

import {changeEntries, eventEntry, ongoingStallEntries, saveEntry, stallEntry, stormEntry} from "./entries.js";
import {chosen, chosenRange, chosenRecord} from "./route.js";

const PATIENCE_MS = 8000;
const LEAST_CONTEXT_MS = 60e3;

class NotWatched extends Error {}

/** @template T @param {string} name @param {Record<string, string | number>} query @returns {Promise<T>} */
async function ask(name, query = {}) {
  const words = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  const response = await fetch(`api/v1/${name}?${words}`, {signal: AbortSignal.timeout(PATIENCE_MS)});
  if (response.status === 404 && query.target) throw new NotWatched();
  if (!response.ok) throw new Error(`it answered with HTTP status ${response.status}`);
  return response.json();
}

/** @template T @param {string} name @param {Record<string, string>} [query] @returns {Promise<T[]>} */
async function list(name, query) {
  return /** @type {Record<string, T[]>} */ (await ask(name, query))[name];
}

/** @param {Target} target @param {number} from @param {number} to @returns {Promise<Timeline>} */
function timelineOf({target}, from, to) {
  return ask("timeline", {target, from: Math.max(0, Math.floor(from)), to: Math.ceil(to)});
}

/**
 * @param {RecordKind} kind @param {string} id @param {Target} target @param {Tuning} tuning
 * @returns {Promise<{entry?: Entry, stall?: Stall, storm?: Storm, save?: Save}>}
 */
async function findRecord(kind, id, target, tuning) {
  const query = {target: target.target, id};
  const withId = (/** @type {Entry[]} */ entries) => entries.find((entry) => entry.id === id);
  if (kind === "stall") {
    const [stall] = /** @type {Stall[]} */ (await list("stalls", query));
    return {stall, entry: stall ? stallEntry(stall) : withId(ongoingStallEntries(target))};
  }
  if (kind === "storm") {
    const [storm] = /** @type {Storm[]} */ (await list("storms", query));
    return {storm, entry: storm && stormEntry(storm)};
  }
  if (kind === "save") {
    const save = /** @type {Save[]} */ (await list("saves", query))[0] ?? target.running_save;
    return {save, entry: withId(save ? [saveEntry(save)] : [])};
  }
  if (kind === "change") return {entry: withId(changeEntries(tuning, target))};
  const began = Number(/-(\d{1,14})$/.exec(id)?.[1] ?? 0);
  return {entry: withId((await timelineOf(target, began, began + 1)).events.map(eventEntry))};
}

/** @returns {Promise<Data>} */
export async function load() {
  const [name, record] = [chosen("target"), chosenRecord()];
  /** @type {Agent} */
  const agent = await ask("agent");
  if (!name) return {view: "fleet", agent, targets: await list("targets")};
  try {
    /** @type {[Target[], Tuning]} */
    const [[target], tuning] = await Promise.all([list("targets", {target: name}), ask("tune")]);
    if (!record) {
      const range = chosenRange(agent.now_unix_ms);
      /** @type {[Finding[], Timeline]} */
      const [findings, timeline] =
        await Promise.all([list("findings", {target: name}), timelineOf(target, range.from, range.to)]);
      return {view: "server", agent, target, tuning, findings, timeline, range: range.name};
    }
    const {entry, ...details} = await findRecord(record.kind, record.id, target, tuning);
    if (!entry) {
      return {view: "missing", agent,
              why: `The agent has no record of this ${record.kind}. Newer ones may have pushed it out.`};
    }
    const margin = Math.max(LEAST_CONTEXT_MS, entry.to - entry.from);
    const end = Math.max(entry.to, Math.min(entry.to + margin, agent.now_unix_ms));
    const timeline = await timelineOf(target, entry.from - margin, end);
    return {view: "record", agent, target, tuning, entry, timeline, ...details};
  } catch (error) {
    if (!(error instanceof NotWatched)) throw error;
    return {view: "missing", agent, why: "The agent does not watch a server of this name."};
  }
}
