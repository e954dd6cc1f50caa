// Every server in a row, the sick ones first, and then the host.

import {evidenceView, findingList, findingTitle} from "./advice.js";
import {h, redraw} from "./dom.js";
import {ABSENT, capitalised, countText, durationText, plural, sizeText} from "./format.js";
import {SEVERITIES, ageOfFigures, card, facts, meter, quiet, roleText, stateBadge, stateOf, table} from "./parts.js";
import {chosen, linkTo, linkWith} from "./route.js";

const BY_NAME = new Intl.Collator("en", {numeric: true});

/** @param {Target} target @returns {Severity} */
function healthOf(target) {
  if (stateOf(target) === "stalled") return "critical";
  return target.severity === "note" ? "ok" : target.severity;
}

/** @param {Target} left @param {Target} right */
function sickFirst(left, right) {
  return SEVERITIES.indexOf(healthOf(left)) - SEVERITIES.indexOf(healthOf(right)) ||
         Number(stateOf(left) === "up") - Number(stateOf(right) === "up") ||
         right.stalls_last_hour.longest_seconds - left.stalls_last_hour.longest_seconds ||
         BY_NAME.compare(left.target, right.target);
}

/** @param {Target} target */
function description({product, version, labels = {}}) {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${value}`);
  return [product && `${capitalised(product)} ${version}`, ...pairs].filter(Boolean).join(" · ");
}

/** @param {Target} target */
function isWanted(target) {
  const text = [target.target, description(target), roleText(target), stateOf(target), ...target.problems].join(" ").toLowerCase();
  return ["", healthOf(target)].includes(chosen("show")) &&
         chosen("find").toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

/** @param {Target} target @param {Agent} agent */
function row(target, agent) {
  const {used_memory_bytes: used, maxmemory_bytes: limit, stalls_last_hour: stalls, worst_finding: worst} = target;
  const age = ageOfFigures(target, agent);
  const asOf = age && h("span.old", {}, `${age} old`);
  const load = target.activity?.commands_per_second;
  return {key: target.target, class: healthOf(target), cells: [
    [h("a.name", {href: linkTo({target: target.target})}, target.target), h("span.quiet", {}, description(target))],
    stateBadge(target, agent),
    roleText(target) ?? ABSENT,
    load === undefined ? ABSENT : [h("span", {}, `${countText(load)}/s`), asOf],
    used === undefined ? ABSENT : [
      h("span", {}, sizeText(used) + (limit ? ` of ${sizeText(limit)}` : "")), asOf || (limit ? meter(used / limit, "blue") : null)],
    stalls.count === 0 ? "None" : [h("span", {}, countText(stalls.count)), h("span.quiet", {}, `up to ${durationText(stalls.longest_seconds)}`)],
    worst ? h("p", {class: worst.severity === "note" && "quiet"},
              worst.check !== "server" && h("strong", {}, `${findingTitle(worst)} `), evidenceView(worst, target.target),
              target.problems.length > 1 && h("span.quiet", {}, ` And ${target.problems.length - 1} more.`))
          : h("p.quiet", {}, "None"),
  ]};
}

/** @param {Target[]} targets */
function summary(targets) {
  const groups = [["", "All servers"], ["critical", "Critical"], ["warning", "Warning"], ["ok", "Healthy"]];
  return h("div.summary", {role: "group", "aria-label": "Servers by health"}, groups.map(([show, name]) => {
    const count = targets.filter((target) => ["", healthOf(target)].includes(show)).length;
    return h("a", {href: linkWith({show}), class: count > 0 && show, "aria-current": chosen("show") === show && "true"},
             h("span.figure", {}, countText(count)), " ", name);
  }));
}

/** @param {Agent} agent */
function host(agent) {
  const attached = agent.probes.filter((probe) => probe.attached).length;
  return card("This host",
    facts([["Kernel", agent.kernel], ["Transparent huge pages", agent.thp_mode], ["Agent", agent.version]]),
    findingList(agent.findings.filter(({severity}) => severity !== "ok"), agent),
    h("details", {}, h("summary", {}, `${attached} of ${plural(agent.probes.length, "probe")} attached`),
      table("probes", ["Probe", "State", "Mechanism", "Obstacle"], agent.probes.map((probe) => ({
        key: probe.probe,
        cells: [probe.probe, probe.attached ? "Attached" : "Off", probe.mechanism, probe.obstacle],
      })))),
    h("p", {}, h("a", {href: "metrics"}, "Prometheus metrics")));
}

/** @param {FleetData} data @returns {Child} */
export function fleetView({agent, targets}) {
  const wanted = targets.filter(isWanted).sort(sickFirst);
  const oninput = (/** @type {Event} */ event) => {
    history.replaceState(null, "", linkWith({find: /** @type {HTMLInputElement} */ (event.target).value}));
    redraw();
  };
  return [
    h("h1", {}, "Servers"),
    summary(targets),
    h("section.card", {"aria-label": "Servers"},
      h("div.toolbar", {},
        h("input", {type: "search", value: chosen("find"), oninput, "aria-label": "Filter the servers",
                    placeholder: "Filter by name, label, role or state"}),
        h("span.quiet", {role: "status"},
          wanted.length < targets.length ? `${wanted.length} of ${plural(targets.length, "server")}` : "The sick ones first")),
      wanted.length === 0 ? quiet(targets.length ? "No server matches." : "The agent has found no server yet.")
        : table("fleet", ["Server", "State", "Role", "Commands", "Memory", "Stalls, last hour", "Worst finding"],
                wanted.map((target) => row(target, agent)))),
    host(agent),
  ];
}
