// Everything that comes from the agent is set as text, never as markup.
"use strict";

const REFRESH_MS = 2000;
const CAUSE_COLOURS = {
  fork: "#2f6fde", cow: "#12a4a4", disk: "#e08a1e", reclaim: "#8a56d6", cpu_throttling: "#d6459b",
  eviction: "#d6402f", expiry: "#3f9e46", slow_command: "#8c6239", unknown: "#8a94a3",
};
const byId = (id) => document.getElementById(id);
let chosenSave = null;  // Its start time; null follows the newest.

function withUnit(value, units) {
  if (value === undefined) return "–";
  const [size, unit] = units.findLast(([least]) => value >= least) ?? units[0];
  const scaled = value / size;
  return `${scaled.toFixed(scaled < 9.95 && scaled > 0 && unit !== "B" ? 1 : 0)} ${unit}`;
}
const sizeText = (bytes) =>
  withUnit(bytes, [[1, "B"], [2 ** 10, "kB"], [2 ** 20, "MB"], [2 ** 30, "GB"]]);
const durationText = (seconds) => withUnit(seconds, [[1e-3, "ms"], [1, "s"], [60, "min"]]);
const countText = (count) => count?.toLocaleString("en") ?? "–";

function timeText(unixMs) {
  const date = new Date(unixMs);
  const time = date.toLocaleTimeString("en-GB");
  const today = date.toDateString() === new Date().toDateString();
  return today ? time : `${date.toLocaleDateString("sv")} ${time}`;
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

// A column is [heading, text of an item, class]. The class "status" colours a cell by its text.
function fillTable(id, columns, items, whenEmpty) {
  const rowOf = (cells) => {
    const row = element("tr", "");
    row.append(...cells);
    return row;
  };
  const rows = items.map((item) => rowOf(columns.map(([, textOf, kind]) =>
    element("td", textOf(item), kind === "status" ? textOf(item) : kind))));
  const heading = rowOf(rows.length ? columns.map(([name]) => element("th", name))
                                    : [element("th", whenEmpty)]);
  const table = byId(id);
  // Left alone while nothing changes, so that a selection or the focus survives.
  const text = [heading, ...rows].map((row) => row.textContent).join("\n");
  if (table.shown !== text) table.replaceChildren(heading, ...rows);
  table.shown = text;
  return [...table.rows].slice(1);
}

function makeChart(id, xText, yText) {
  const grid = {color: "#8884"};
  return new Chart(byId(id), {
    type: "scatter",
    options: {
      animation: false,
      maintainAspectRatio: false,
      color: "#7d8898",
      scales: {
        x: {grid, ticks: {callback: xText, maxTicksLimit: 5, maxRotation: 0, includeBounds: false}},
        y: {grid, beginAtZero: true, ticks: {callback: yText, maxTicksLimit: 5}},
      },
      plugins: {
        legend: {position: "bottom", labels: {boxWidth: 10, boxHeight: 10}},
        tooltip: {callbacks: {label: ({raw}) => `${xText(raw.x)}: ${yText(raw.y)} ${raw.note ?? ""}`}},
      },
    },
  });
}
const stallChart = makeChart("stall-chart", timeText, durationText);
const lifeChart = makeChart("life-chart", timeText, (rate) => `${countText(rate)}/s`);
const copyChart = makeChart("copy-chart", durationText, sizeText);

function line(label, colour, data) {
  return {label, data, showLine: true, pointRadius: 0, pointHitRadius: 6, borderWidth: 2,
          borderColor: colour, backgroundColor: colour};
}

function draw(chart, datasets, min, max) {
  chart.data.datasets = datasets;
  Object.assign(chart.options.scales.x, {min, max});
  chart.update();
}

function showFigures(target) {
  const {forecast} = target;
  const limit = target.maxmemory_bytes ? ` of ${sizeText(target.maxmemory_bytes)}` : "";
  const fits = {true: ", fits", false: ", does not fit"}[forecast.fits] ?? "";
  const figures = [
    ["Server", target.product ? `${target.product} ${target.version}` : "–"],
    ["Keys", countText(target.keys)],
    ["Memory", sizeText(target.used_memory_bytes) + limit],
    ["Commands a second", countText(target.activity?.commands_per_second)],
    ["Page tables", sizeText(target.page_table_bytes)],
    ["Huge pages", target.thp?.verdict.replaceAll("_", " ") ?? "–"],
    ["Next fork", durationText(forecast.fork_seconds)],
    ["Next save's memory", sizeText(forecast.extra_memory_bytes) + fits],
    ["Headroom", sizeText(target.headroom_bytes)],
  ];
  byId("figures").replaceChildren(...figures.map(([name, value]) => {
    const figure = element("div", "");
    figure.append(element("dt", name), element("dd", value));
    return figure;
  }));
}

function showStalls(stalls, now) {
  const datasets = Object.entries(CAUSE_COLOURS).map(([cause, colour]) => ({
    label: cause, backgroundColor: colour, borderColor: colour, pointRadius: 4,
    data: stalls.filter((stall) => stall.cause === cause).map((stall) =>
      ({x: stall.started_unix_ms, y: stall.duration_seconds, note: stall.evidence})),
  }));
  const first = Math.min(now - 20e3, ...stalls.map((stall) => stall.started_unix_ms));
  draw(stallChart, datasets.filter(({data}) => data.length), first - (now - first) / 50, now);
  fillTable("stalls", [
    ["Began", (stall) => timeText(stall.started_unix_ms)],
    ["Length", (stall) => durationText(stall.duration_seconds)],
    ["Cause", (stall) => stall.cause],
    ["Evidence", (stall) => stall.evidence, "prose"],
  ], stalls.slice(-100).reverse(), "No stalls have been recorded.");
}

function showSaves(saves) {
  const rows = fillTable("saves", [
    ["Began", (save) => timeText(save.started_unix_ms)],
    ["Kind", (save) => save.kind],
    ["Outcome", (save) => save.outcome, "status"],
    ["Length", (save) => durationText(save.duration_seconds)],
    ["Fork", (save) => durationText(save.fork_seconds)],
    ["Table copy", (save) => durationText(save.fork_page_table_seconds)],
    ["Off CPU", (save) => durationText(save.fork_off_cpu_seconds)],
    ["Copied", (save) => sizeText(save.copied_bytes)],
    ["In faults", (save) => durationText(save.fault_seconds)],
    ["Extra memory", (save) => sizeText(save.extra_memory_bytes)],
    ["Amplification", (save) => save.amplification?.toFixed(1) ?? "–"],
  ], saves, "No saves have been recorded.");
  const chosen = saves.find((save) => save.started_unix_ms === chosenSave) ?? saves[0];
  rows.forEach((row, index) => {
    const save = saves[index];
    row.tabIndex = 0;
    row.title = save.detail;
    row.ariaCurrent = save === chosen ? "true" : null;
    row.onclick = row.onfocus = () => {
      chosenSave = save.started_unix_ms;
      showSaves(saves);
    };
  });
  const curve = chosen?.copy_curve.map(([x, bytes]) => ({x, y: bytes})) ?? [];
  // Sizes are binary, so the marks are round only at powers of two.
  const most = Math.max(4096, curve.at(-1)?.y ?? 0);
  copyChart.options.scales.y.ticks.stepSize = 2 ** Math.ceil(Math.log2(most / 4));
  const label = curve.length ? `copied by the save of ${timeText(chosen.started_unix_ms)}`
                             : "no probed save is chosen";
  draw(copyChart, [line(label, CAUSE_COLOURS.cow, curve)], 0, chosen?.duration_seconds || 1);
}

function showHistory(history, now) {
  const rates = (name) => history.map((second) => ({x: second.unix_ms, y: second[name]}));
  draw(lifeChart, [line("evictions", CAUSE_COLOURS.eviction, rates("evictions_per_second")),
                   line("expiries", CAUSE_COLOURS.expiry, rates("expiries_per_second"))],
       Math.min(now - 20e3, history[0]?.unix_ms ?? now), now);
}

function showFindings(findings, probes) {
  const order = ["critical", "warning", "note", "ok"];
  findings.sort((left, right) => order.indexOf(left.severity) - order.indexOf(right.severity));
  fillTable("findings", [
    ["Severity", (finding) => finding.severity, "status"],
    ["Check", (finding) => finding.check],
    ["Evidence and fix", ({evidence, fix}) => fix ? `${evidence} Fix: ${fix}` : evidence, "prose"],
  ], findings, "");
  fillTable("probes", [
    ["Probe", (probe) => probe.probe],
    ["State", (probe) => probe.attached ? "attached" : "off", "status"],
    ["Mechanism", (probe) => probe.mechanism],
    ["Obstacle", (probe) => probe.obstacle, "prose"],
  ], probes, "There are no probes.");
}

function showTuning({mode, advice, changes}, target) {
  const scopes = {host: " (host-wide)", advice_only: " (advice only)"};
  fillTable("advice", [
    ["Knob", (piece) => piece.knob + (scopes[piece.scope] ?? "")],
    ["Evidence and gain", (piece) => `${piece.evidence} ${piece.gain}`, "prose"],
    ["Command", (piece) => piece.command, "prose"],
    ["Not applied because", (piece) => piece.obstacle, "prose"],
  ], advice.filter((piece) => piece.target === target),
  mode === "off" ? "The tuner is off." : "The tuner has no advice.");
  fillTable("changes", [
    ["Time", (change) => timeText(change.began_unix_ms)],
    ["Change", (change) => `${change.knob}: ${change.from} → ${change.to}`],
    ["State", (change) => change.state.replace("_", " "), "status"],
    ["Evidence and outcome", (change) => `${change.evidence} ${change.outcome}`, "prose"],
  ], changes.filter((change) => [target, ""].includes(change.target)).reverse(),
  "The tuner has changed nothing.");
}

async function ask(path) {
  const response = await fetch(`api/v1/${path}`, {signal: AbortSignal.timeout(10e3)});
  if (!response.ok) throw new Error(`${path}: HTTP status ${response.status}`);
  return response.json();
}

function chooseTarget(targets) {
  const select = byId("target");
  const names = targets.map(({target}) => target);
  if (names.join() !== [...select.options].map(({value}) => value).join()) {
    select.replaceChildren(...names.map((name) => new Option(name, name)));
    select.value = new URLSearchParams(location.hash.slice(1)).get("target");
    if (select.selectedIndex < 0) select.selectedIndex = 0;
  }
  return targets[select.selectedIndex];
}

function showProblem(text) {
  Object.assign(byId("problem"), {textContent: text, hidden: !text});
}

async function refresh() {
  try {
    const target = chooseTarget((await ask("targets")).targets);
    const query = `?target=${encodeURIComponent(target.target)}`;
    const [agent, {saves}, {stalls}, {history}, {findings}, tuning] = await Promise.all([
      ask("agent"), ask(`saves${query}&limit=50`), ask(`stalls${query}`), ask(`history${query}`),
      ask(`findings${query}`), ask("tune")]);
    if (target.target !== byId("target").value) return;
    Object.assign(byId("state"), {textContent: target.state, className: target.state});
    byId("host").textContent =
      `Linux ${agent.kernel}, THP ${agent.thp_mode ?? "absent"}, agent ${agent.version}`;
    showProblem(target.problem ? `The server is ${target.state}: ${target.problem}.` : "");
    showFigures(target);
    showStalls(stalls, agent.now_unix_ms);
    showHistory(history, agent.now_unix_ms);
    showSaves([...saves, ...(target.running_save ? [target.running_save] : [])].reverse());
    showFindings(findings, agent.probes);
    showTuning(tuning, target.target);
  } catch (error) {
    showProblem(`The agent does not answer, so these figures are old (${error.message}).`);
  }
}

byId("target").onchange = ({target}) => {
  location.hash = new URLSearchParams({target: target.value});
  chosenSave = null;
  refresh();
};
(async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
})();
