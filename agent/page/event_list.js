// All that happened in the range, a row each.

import {legendItem} from "./charts.js";
import {h} from "./dom.js";
import {lengthText} from "./entries.js";
import {ABSENT, countText, timeText} from "./format.js";
import {choices, quiet, table} from "./parts.js";
import {chosen, linkToEntry, linkWith} from "./route.js";

const FIRST_ROWS = 15;
const GROUPS = [["", "All"], ["stall", "Stalls"], ["save", "Saves"], ["storm", "Storms"], ["event", "State"], ["change", "Tuner"]];

/** @param {Entry[]} entries */
export function eventList(entries) {
  const ofGroup = (/** @type {string} */ group) => entries.filter(({kind}) => ["", kind].includes(group));
  const byLength = chosen("sort") === "longest";
  const wanted = ofGroup(chosen("show")).sort((left, right) =>
    (byLength ? right.to - right.from - (left.to - left.from) : right.from - left.from));
  const showsAll = chosen("rows") === "all";
  const rows = wanted.slice(0, showsAll ? Infinity : FIRST_ROWS).map((entry) => ({
    key: `${entry.kind} ${entry.id}`,
    cells: [legendItem(entry.colour, h("a", {href: linkToEntry(entry)}, entry.title)),
            timeText(entry.from), lengthText(entry) || ABSENT, entry.detail],
  }));
  return h("section.card", {key: "events", id: "events"},
    h("div.toolbar", {}, h("h2", {}, "Events"),
      choices("Kind of event", GROUPS.map(([show, name]) => ({
        text: `${name} ${countText(ofGroup(show).length)}`, href: linkWith({show}), current: chosen("show") === show}))),
      choices("Order", [{text: "Newest", href: linkWith({sort: ""}), current: !byLength},
                        {text: "Longest", href: linkWith({sort: "longest"}), current: byLength}])),
    rows.length === 0 ? quiet("None in this range.") : table("events", ["Event", "Began", "Length", "Detail"], rows),
    wanted.length > FIRST_ROWS && h("p.more", {}, `${countText(rows.length)} of ${countText(wanted.length)} shown. `,
      h("a", {href: linkWith({rows: showsAll ? "" : "all"})}, showsAll ? "Show fewer" : "Show all")));
}
