// One server: what is wrong with it, its figures now, its timeline, and what to change.

import {commandLine, findingList} from "./advice.js";
import {missCurveChart} from "./charts.js";
import {h} from "./dom.js";
import {entriesOf, ongoingStallEntries} from "./entries.js";
import {eventList} from "./event_list.js";
import {ABSENT, capitalised, countText, durationText, percentText, shareOf, sizeText, timeText, wordsOf} from "./format.js";
import {ageOfFigures, card, copyButton, facts, meter, quiet, roleText, stateBadge, stateOf, tiles} from "./parts.js";
import {rangePicker} from "./range_picker.js";
import {chosenRange, fixedRange, linkToEntry, linkWith} from "./route.js";
import {timelineView} from "./timeline.js";

/** @param {Target} target @returns {import("./parts.js").Tile} */
function nextSave({forecast, headroom_bytes: headroom}) {
  if (forecast.extra_memory_bytes === undefined) return {name: "Next save", value: ABSENT, note: "No forecast yet"};
  const needs = sizeText(forecast.extra_memory_bytes);
  if (forecast.fits === undefined) return {name: "Next save", value: needs, note: "of extra memory"};
  return {name: "Next save", value: forecast.fits ? "Fits" : "Does not fit", severity: forecast.fits ? undefined : "critical",
          note: `needs ${needs} of ${sizeText(headroom)}`};
}

/** @param {Target} target @param {Agent} agent @returns {Child} */
function figures(target, agent) {
  const {activity, used_memory_bytes: used, maxmemory_bytes: limit, polled_unix_ms: polled} = target;
  if (!polled) return null;
  const age = ageOfFigures(target, agent);
  const hits = activity && shareOf(activity.hits_per_second, activity.hits_per_second + activity.misses_per_second);
  return h("section.figures", {key: "figures", class: age && "aged", "aria-label": "Latest figures"},
    age && h("p.old", {}, `These figures are ${age} old: the server last answered at ${timeText(polled)}.`),
    tiles([
      {name: "Commands", value: activity ? `${countText(activity.commands_per_second)}/s` : ABSENT,
       note: `${countText(target.clients)} connected`},
      {name: "Memory", value: sizeText(used), note: used && limit ? [`of ${sizeText(limit)}`, meter(used / limit, "blue")] : "no limit"},
      {name: "Keys", value: countText(target.keys), note: target.policy},
      {name: "Hit ratio", value: percentText(hits), note: hits === undefined ? "No reads now" : "of reads now"},
      {name: "Next fork", value: durationText(target.forecast.fork_seconds),
       note: target.page_table_bytes !== undefined && `${sizeText(target.page_table_bytes)} of page tables`},
      nextSave(target),
    ]));
}

/** @param {ServerData} data */
function tuningCard({tuning, target}) {
  const advice = tuning.advice.filter((piece) => piece.target === target.target);
  return card("Tuning advice",
    tuning.problem && h("p.old", {}, tuning.problem),
    advice.length === 0 && quiet(tuning.mode === "off" ? "The tuner is off." : "The tuner has no advice."),
    advice.map((piece) => h("div.advice", {key: piece.knob},
      h("h3", {}, `${piece.knob}: ${piece.current} → ${piece.proposed}${piece.scope === "host" ? ", host-wide" : ""}`),
      h("p", {}, `${piece.evidence} ${piece.gain}`),
      commandLine(piece.command),
      quiet([
        piece.command.startsWith("redis-cli") ? "Run it on the agent's host." : "Run it as root on the agent's host.",
        piece.knob === "collapse" && "It starts a second agent, which works until it is stopped.",
        piece.obstacle && `Not applied by this agent: ${piece.obstacle}.`,
      ].filter(Boolean).join(" ")))));
}

/** @param {ServerData} data @returns {Child} */
function history(data) {
  const {agent, timeline} = data;
  const isLoaded = data.range === chosenRange(agent.now_unix_ms).name;
  const entries = entriesOf(data);
  return [
    h("section.card", {key: "timeline", id: "timeline"},
      h("div.toolbar", {}, h("h2", {}, "Timeline"), rangePicker(agent.now_unix_ms)),
      isLoaded ? timelineView(timeline, entries) : h("p.quiet.awaited", {}, "Waiting for the agent to send this range."),
      !agent.keeps_history && quiet("This agent has no --state-dir, so it forgets its history when it stops.")),
    isLoaded && eventList(entries),
  ];
}

/** @param {ServerData} data @returns {Child} */
export function serverView(data) {
  const {agent, target} = data;
  const findings = data.findings.filter((finding) => finding.target);
  const urgent = findings.filter(({severity}) => severity === "critical" || severity === "warning");
  const passed = findings.filter(({severity}) => severity === "ok");
  const [stall] = stateOf(target) === "stalled" ? ongoingStallEntries(target) : [];
  const {from, to} = chosenRange(agent.now_unix_ms);
  const about = [target.product && `${capitalised(target.product)} ${target.version}`, roleText(target),
                 ...Object.entries(target.labels ?? {}).map(([name, value]) => `${name}=${value}`)];
  return [
    h("div.heading", {}, h("h1", {}, target.target), stateBadge(target, agent),
      h("span.quiet", {}, about.filter(Boolean).join(" · ")),
      copyButton("Copy link", new URL(linkWith(fixedRange(from, to)), location.href).href)),
    (urgent.length > 0 || stall) && h("section.card.urgent", {key: "urgent", "aria-label": "What is wrong"},
      findingList(urgent, agent, target),
      stall && h("p.ongoing", {}, `${stall.detail} `, h("a", {href: linkToEntry(stall)}, "Open this stall"))),
    figures(target, agent),
    history(data),
    h("div.columns", {key: "more"},
      card("Other findings",
        findings.length === urgent.length && quiet("None."),
        findingList(findings.filter(({severity}) => severity === "note"), agent, target),
        passed.length > 0 && h("details", {}, h("summary", {}, `Checks that passed: ${passed.length}`), findingList(passed, agent, target))),
      h("div.stack", {}, tuningCard(data),
        target.miss_curve && card("Miss-ratio curve", missCurveChart(target.miss_curve)),
        target.pid !== undefined && card("Process", facts([
          ["Process ID", String(target.pid)], ["Resident memory", sizeText(target.resident_bytes)],
          ["Headroom", sizeText(target.headroom_bytes)], ["Huge pages", target.thp && capitalised(wordsOf(target.thp.verdict))],
        ])))),
  ];
}
