// What several views are made of.

import {h, redraw} from "./dom.js";
import {ageText, percentText} from "./format.js";

/** A shorter stall is over before anyone has read about it. */
const STALL_TO_SHOW_SECONDS = 0.5;
const OLD_FIGURES_MS = 30e3;
const COPIED_NOTICE_MS = 1500;
/** @type {Record<State, [string, Severity]>} */
const STATES = {
  up: ["Up", "ok"], loading: ["Loading", "note"], stalled: ["Stalled", "critical"],
  down: ["Down", "critical"], no_access: ["No access", "warning"],
};
/** @type {Severity[]} */
export const SEVERITIES = ["critical", "warning", "note", "ok"];

/** @param {Target} target @returns {State} */
export function stateOf(target) {
  const stalls = (target.ongoing_stall?.duration_seconds ?? 0) >= STALL_TO_SHOW_SECONDS;
  return stalls && target.state === "up" ? "stalled" : target.state;
}

/** @param {Target} target @param {Agent} agent */
export function stateBadge(target, agent) {
  const state = stateOf(target);
  const [name, severity] = STATES[state];
  const since = target.state_since_unix_ms ?? target.ongoing_stall?.started_unix_ms;
  return h("span.state", {class: severity}, h("span.badge", {class: severity}, name), " ",
    state !== "up" && since !== undefined && h("strong", {}, `for ${ageText(agent.now_unix_ms - since)}`));
}

/** Nothing while the server's figures are current. @param {Target} target @param {Agent} agent */
export function ageOfFigures(target, agent) {
  const age = agent.now_unix_ms - (target.polled_unix_ms ?? agent.now_unix_ms);
  const isOld = target.polled_unix_ms && (stateOf(target) === "stalled" || age > OLD_FIGURES_MS);
  return isOld ? ageText(age) : undefined;
}

/** @param {Target} target */
export function roleText({role, mode}) {
  if (mode === "sentinel") return "Sentinel";
  const name = role === "master" ? "Primary" : role === "slave" ? "Replica" : role;
  return name && name + (mode === "cluster" ? " in a cluster" : "");
}

/** @param {string} title @param {Child[]} children */
export function card(title, ...children) {
  return h("section.card", {key: title}, h("h2", {}, title), children);
}

/** @param {string} text */
export function quiet(text) {
  return h("p.quiet", {}, text);
}

/** @typedef {{name: string, value: string, note?: Child, severity?: Severity}} Tile */

/** @param {Tile[]} figures */
export function tiles(figures) {
  return h("dl.tiles", {}, figures.map(({name, value, note, severity}) =>
    h("div", {key: name, class: severity}, h("dt", {}, name), h("dd.figure", {}, value), note && h("dd.quiet", {}, note))));
}

/** Leaves out what is not known. @param {[string, string | undefined][]} pairs */
export function facts(pairs) {
  return h("dl.facts", {}, pairs.filter(([, value]) => value).map(([name, value]) =>
    h("div", {key: name}, h("dt", {}, name), h("dd", {}, value))));
}

/** @param {number} share @param {string} colour */
export function meter(share, colour) {
  return h("span.meter", {class: colour}, h("span", {style: `width: ${percentText(Math.min(1, share))}`}));
}

/**
 * On a narrow screen each row becomes a block, and each cell carries its column's heading.
 * @param {string} name Its class.
 * @param {string[]} headings
 * @param {{key: string, class?: string, cells: Child[]}[]} rows
 */
export function table(name, headings, rows) {
  return h(`table.${name}`, {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", {scope: "col"}, heading)))),
    h("tbody", {}, rows.map(({cells, ...props}) =>
      h("tr", props, cells.map((cell, index) => h("td", {"data-heading": headings[index]}, cell))))));
}

/** @param {string} label @param {{text: Child, href: string, current: boolean}[]} options */
export function choices(label, options) {
  return h("div.choices", {role: "group", "aria-label": label}, options.map(({text, href, current}) =>
    h("a", {href, "aria-current": current && "true"}, text)));
}

let copied = "";

/** @param {string} label @param {string} text */
export function copyButton(label, text) {
  const onclick = () => {
    // navigator.clipboard is absent from a page that came over plain HTTP from another host.
    document.oncopy = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
      copied = label === "Copy" ? text : label;
    };
    document.execCommand("copy");
    document.oncopy = null;
    redraw();
    setTimeout(() => {
      copied = "";
      redraw();
    }, COPIED_NOTICE_MS);
  };
  return h("button.copy", {type: "button", onclick, "aria-live": "polite"}, [text, label].includes(copied) ? "Copied" : label);
}
