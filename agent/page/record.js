// One stall, storm, save or other event in full, above the minutes around it.

import {h} from "./dom.js";
import {entriesOf, lengthText} from "./entries.js";
import {offsetText, stamp} from "./format.js";
import {copyButton, quiet} from "./parts.js";
import {fixedRange, linkTo} from "./route.js";
import {saveView} from "./save.js";
import {stallView} from "./stall.js";
import {stormView} from "./storm.js";
import {timelineView} from "./timeline.js";

/** @param {RecordData} data @returns {Child} */
export function recordView(data) {
  const {entry, timeline, target, stall, storm, save} = data;
  const around = linkTo({target: target.target, ...fixedRange(timeline.from_unix_ms, timeline.to_unix_ms)});
  return [
    h("div.heading", {}, h("h1", {}, entry.title),
      lengthText(entry) && h("span.badge.length", {class: entry.ongoing ? "warning" : "note"}, lengthText(entry)),
      h("span.quiet", {}, `${stamp(entry.from)} ${offsetText(entry.from)}`),
      copyButton("Copy link", location.href)),
    h("p.lead", {}, entry.detail),
    entry.kind === "stall" && !stall && quiet("Its cause, its split of time and its stacks will appear here when it ends."),
    stall && stallView(stall, data),
    storm && stormView(storm, data),
    save && saveView(save),
    h("section.card", {key: "timeline", id: "timeline"},
      h("div.toolbar", {}, h("h2", {}, "Around that time"), h("a", {href: around}, "Open this range")),
      timelineView(timeline, entriesOf(data))),
  ];
}
