import {chosen} from "./route.js";

export const ABSENT = "–";
const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {number | undefined} value @param {[number, string][]} units The smallest first. */
function withUnit(value, units) {
  if (value === undefined) return ABSENT;
  const [size, unit] = units.findLast(([least]) => value >= least) ?? units[0];
  const scaled = value / size;
  return `${Number(scaled.toFixed(scaled < 9.95 ? 1 : 0))}\u00a0${unit}`;
}

/** @param {number | undefined} bytes */
export function sizeText(bytes) {
  return withUnit(bytes, [[1, "B"], [2 ** 10, "kB"], [2 ** 20, "MB"], [2 ** 30, "GB"], [2 ** 40, "TB"]]);
}

/** @param {number | undefined} seconds */
export function durationText(seconds) {
  if (seconds === undefined || seconds < 60) {
    return seconds === 0 ? "0\u00a0ms" : withUnit(seconds, [[1e-6, "µs"], [1e-3, "ms"], [1, "s"]]);
  }
  const [small, large, smallName, largeName] =
    seconds < 3600 ? [1, 60, "s", "min"] : seconds < 86400 ? [60, 3600, "min", "h"] : [3600, 86400, "h", "d"];
  const rest = Math.floor((seconds % large) / small);
  return `${Math.floor(seconds / large)}\u00a0${largeName}${rest ? ` ${rest}\u00a0${smallName}` : ""}`;
}

/** In whole seconds. @param {number} milliseconds */
export function ageText(milliseconds) {
  return milliseconds < 1000 ? "0\u00a0s" : durationText(Math.floor(milliseconds / 1000));
}

const WHOLE = new Intl.NumberFormat("en", {maximumFractionDigits: 0});
const COMPACT = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});

/** @param {number | undefined} count */
export function countText(count) {
  return count === undefined ? ABSENT : WHOLE.format(count);
}

/** @param {number} rate */
export function rateText(rate) {
  return `${COMPACT.format(rate < 10 ? Number(rate.toFixed(2)) : rate).replace("K", "k")}/s`;
}

/** @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number | undefined} share */
export function percentText(share) {
  return share === undefined ? ABSENT : `${Number((100 * share).toFixed(1))}%`;
}

/** @param {number} part @param {number} whole */
export function shareOf(part, whole) {
  return whole > 0 ? part / whole : undefined;
}

/** One of the agent's names, such as "cpu_wait", as words. @param {string} name */
export function wordsOf(name) {
  return name.replaceAll("_", " ").replace(/\b(cpu|ttl|thp|aof|rdb|oom|tls)\b/g, (word) => word.toUpperCase())
    .replace(/^cow\b/, "copy-on-write");
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} text */
export function sentence(text) {
  return text && capitalised(text) + (text.endsWith(".") ? "" : ".");
}

/** How far the chosen zone is ahead of UTC at that time. @param {number} unixMs */
export function zoneOffsetMs(unixMs) {
  return chosen("zone") === "utc" ? 0 : -60e3 * new Date(unixMs).getTimezoneOffset();
}

/** As "2026-03-01 14:05:09.250", in the chosen zone. @param {number} unixMs */
export function stamp(unixMs) {
  return new Date(unixMs + zoneOffsetMs(unixMs)).toISOString().slice(0, 23).replace("T", " ");
}

/** Without the date if that is today's. @param {number} unixMs */
export function timeText(unixMs) {
  const text = stamp(unixMs);
  return text.slice(text.startsWith(stamp(Date.now()).slice(0, 10)) ? 11 : 0, 19);
}

/** As "UTC+01:00". @param {number} unixMs */
export function offsetText(unixMs) {
  const offset = zoneOffsetMs(unixMs);
  if (offset === 0) return "UTC";
  return `UTC${offset < 0 ? "−" : "+"}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`;
}

export function zoneText() {
  const offset = offsetText(Date.now());
  return chosen("zone") === "utc" || LOCAL_ZONE === "UTC" ? offset : `${LOCAL_ZONE} (${offset})`;
}

export function hasLocalZone() {
  return LOCAL_ZONE !== "UTC";
}
