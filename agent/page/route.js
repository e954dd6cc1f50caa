// All that the reader has chosen is in the address, so any view can be linked to.

/** @type {RecordKind[]} */
const RECORD_KINDS = ["stall", "storm", "save", "event", "change"];
const MINUTE_MS = 60e3;
/** @type {Map<string, number>} */
export const RANGES = new Map([
  ["5m", 5 * MINUTE_MS], ["15m", 15 * MINUTE_MS], ["1h", 60 * MINUTE_MS], ["6h", 360 * MINUTE_MS],
  ["24h", 1440 * MINUTE_MS], ["7d", 7 * 1440 * MINUTE_MS],
]);
const LATEST_TIME_MS = 1e14;

/** @param {string} name */
export function chosen(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
}

/** @returns {{kind: RecordKind, id: string} | undefined} */
export function chosenRecord() {
  const kind = RECORD_KINDS.find(chosen);
  return kind && {kind, id: chosen(kind)};
}

/** What the page is about. Data that was loaded for one subject is never shown under another. */
export function subject() {
  return JSON.stringify([chosen("target"), chosenRecord()]);
}

/** Its `name` is one of RANGES if it follows the present. @param {number} now */
export function chosenRange(now) {
  const [from, to] = [Number(chosen("from")), Number(chosen("to"))];
  if ([from, to].every(Number.isInteger) && from > 0 && from < to && to < LATEST_TIME_MS) {
    return {name: `${from}-${to}`, from, to};
  }
  const name = RANGES.has(chosen("range")) ? chosen("range") : "15m";
  return {name, from: now - (RANGES.get(name) ?? 0), to: now};
}

/** @typedef {Record<string, string | number>} Choices An empty value removes its name. */

/** The present address, changed. @param {Choices} changes */
export function linkWith(changes) {
  const choices = {...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes};
  const pairs = Object.entries(choices).filter(([, value]) => value !== "");
  const query = new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]));
  return `#${String(query).replaceAll("%3A", ":").replaceAll("%2F", "/")}`;
}

/** Another view, with the same range and time zone. @param {Choices} choices */
export function linkTo(choices) {
  const others = [...RECORD_KINDS, "target", "find", "show", "sort", "rows"];
  return linkWith({...Object.fromEntries(others.map((name) => [name, ""])), ...choices});
}

/** @param {number} from @param {number} to @returns {Choices} */
export function fixedRange(from, to) {
  return {range: "", from: Math.max(1, Math.floor(from)), to: Math.ceil(to)};
}

/** @param {Pick<Entry, "kind" | "id">} entry */
export function linkToEntry({kind, id}) {
  return linkTo({target: chosen("target"), [kind]: id});
}
