import {axis, linearScale, plot, splitBar} from "./charts.js";
import {h} from "./dom.js";
import {ABSENT, capitalised, countText, durationText, sizeText} from "./format.js";
import {card, facts, quiet, tiles} from "./parts.js";

/** @param {Save} save @returns {Child} */
function copyCurve({copy_curve: curve, duration_seconds: seconds}) {
  if (curve.length === 0) return quiet("The probes did not follow this save.");
  const x = linearScale(Math.max(1e-3, seconds), durationText);
  const y = linearScale(Math.max(4096, ...curve.map(([, bytes]) => bytes)), sizeText);
  return h("div.alone", {}, plot("Bytes copied since the fork", [{colour: "teal", filled: true, runs: [curve]}], x, y), axis(x));
}

/** @param {Save} save @returns {Child} */
function forkSplit(save) {
  const {fork_seconds: whole, fork_page_table_seconds: tables, fork_reclaim_seconds: reclaim = 0, fork_off_cpu_seconds: off = 0} = save;
  if (whole === undefined || tables === undefined) return quiet("The probes did not time this fork's parts.");
  return splitBar([
    {name: "Copying page tables", colour: "blue", value: tables}, {name: "Reclaiming memory", colour: "purple", value: reclaim},
    {name: "Off the CPU", colour: "pink", value: off}, {name: "The rest", colour: "grey", value: whole - tables - reclaim - off},
  ], durationText);
}

/** @param {Save} save @returns {Child} */
export function saveView(save) {
  return [
    tiles([
      {name: "Outcome", value: save.outcome === "ok" ? "OK" : capitalised(save.outcome), note: !save.probed && "by the server's own figures",
       severity: ["failed", "killed", "abandoned"].includes(save.outcome) ? "critical" : undefined},
      {name: "Fork", value: durationText(save.fork_seconds), note: `${sizeText(save.page_table_bytes)} of page tables`},
      {name: "Extra memory", value: sizeText(save.extra_memory_bytes), note: `for ${sizeText(save.dataset_bytes)} of data`},
      {name: "Copied", value: sizeText(save.copied_bytes), note: `in ${countText(save.cow_faults)} faults`},
    ]),
    h("div.columns", {},
      card("Copied while the child lived", copyCurve(save), facts([
        ["In faults", durationText(save.fault_seconds)], ["In syncs", durationText(save.sync_seconds)],
        ["Amplification", save.amplification?.toFixed(1) ?? ABSENT], ["Writes a second", countText(save.changes_per_second)],
        ["Copied after it ended", sizeText(save.copied_after_exit_bytes)],
      ])),
      card("The fork", forkSplit(save))),
  ];
}
