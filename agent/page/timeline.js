// Lanes of events above charts, on one time axis.

import {across, axis, gridLines, legendItem, linearScale, logScale, plot} from "./charts.js";
import {h, redraw} from "./dom.js";
import {lengthText} from "./entries.js";
import {ABSENT, countText, durationText, percentText, rateText, shareOf, sizeText, stamp, timeText, zoneOffsetMs} from "./format.js";
import {chosen, chosenRecord, fixedRange, linkTo, linkToEntry} from "./route.js";

/**
 * @typedef {import("./charts.js").Scale} Scale
 * @typedef {object} Series
 * @property {string} name
 * @property {string} colour
 * @property {(sample: Sample) => number | undefined} value
 * @property {(totals: Sums, values: number[]) => string} overall What it came to over the range.
 * @property {boolean} [filled]
 * @property {boolean} [dashed]
 */

const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800];
const MOST_TICKS = 8;
const MARKS_PER_LANE = 250;
const LEAST_ZOOM_MS = 5000;
/** @type {RecordKind[]} */
const LANE_ORDER = ["event", "stall", "save", "storm", "change"];

/** @param {keyof Sums} sum @returns {Series["value"]} */
const perSecond = (sum) => (sample) => (1000 * sample[sum]) / (sample.to_unix_ms - sample.from_unix_ms);
/** @param {Sums} sums */
const hitRatio = ({hits, misses}) => shareOf(hits, hits + misses);
/** @param {Sums} sums */
const meanCommand = (sums) => shareOf(sums.command_seconds, sums.timed_commands);
/** @param {number[]} values */
const rateScale = (values) => linearScale(Math.max(2, ...values), rateText);

/** @type {{title: string, scale: (values: number[]) => Scale, series: Series[]}[]} */
const CHARTS = [
  {title: "Load", scale: rateScale, series: [
    {name: "Clients' commands", colour: "blue", filled: true, value: perSecond("commands"),
     overall: (totals) => `${countText(totals.commands)} in all`}]},
  {title: "Latency", series: [
    {name: "Slowest reply to the agent", colour: "orange", value: (sample) => sample.slowest_reply_seconds,
     overall: (_, values) => durationText(Math.max(...values))},
    {name: "Mean command", colour: "teal", value: meanCommand, overall: (totals) => durationText(meanCommand(totals))}],
   scale: (values) => logScale(Math.max(1e-6, Math.min(1e-4, ...values)), Math.max(1e-2, ...values), durationText)},
  {title: "Memory", scale: (values) => linearScale(Math.max(2 ** 20, ...values), sizeText), series: [
    {name: "Used", colour: "purple", filled: true, value: (sample) => sample.used_memory_bytes,
     overall: (_, values) => `${sizeText(Math.max(...values))} at most`},
    {name: "maxmemory", colour: "grey", dashed: true, value: (sample) => sample.maxmemory_bytes,
     overall: (_, values) => sizeText(values.at(-1))}]},
  {title: "Evictions", scale: rateScale, series: [
    {name: "Expired", colour: "grey", value: perSecond("expired_keys"), overall: (totals) => `${countText(totals.expired_keys)} keys`},
    {name: "Evicted", colour: "pink", filled: true, value: perSecond("evicted_keys"),
     overall: (totals) => `${countText(totals.evicted_keys)} keys`}]},
  {title: "Hit ratio", scale: () => linearScale(1, percentText), series: [
    {name: "Reads that hit", colour: "green", value: hitRatio, overall: (totals) => percentText(hitRatio(totals))}]},
];

/** Where the reader points, and where a drag began, as shares of the width. @type {{at?: number, from?: number}} */
let pointer = {};
addEventListener("hashchange", () => {
  pointer = {};
});

/** @param {typeof pointer} next */
function point(next) {
  pointer = next;
  redraw();
}

/** @param {Timeline} timeline @returns {Scale} */
function timeScale({from_unix_ms: from, to_unix_ms: to}) {
  const least = (to - from) / MOST_TICKS / 1000;
  const step = 1000 * (TICK_SECONDS.find((each) => each >= least) ?? 86400 * Math.ceil(least / 86400));
  const ticks = [];
  const offset = zoneOffsetMs(from);
  for (let tick = Math.ceil((from + offset) / step) * step - offset; tick <= to; tick += step) ticks.push(tick);
  const [start, end] = step >= 86400e3 ? [5, 10] : [11, step >= 60e3 ? 16 : 19];
  return {place: (time) => (time - from) / (to - from), ticks, text: (time) => stamp(time).slice(start, end)};
}

/** A run ends wherever nothing was measured. @param {Sample[]} samples @param {Series} series */
function runsOf(samples, series) {
  /** @type {[number, number][][]} */
  const runs = [];
  let end = NaN;
  for (const sample of samples) {
    const value = sample.silent ? undefined : series.value(sample);
    if (value === undefined) continue;
    // Each run goes on to its last sample's end, until another sample joins it.
    if (sample.from_unix_ms === end) runs[runs.length - 1].pop();
    else runs.push([[sample.from_unix_ms, value]]);
    end = sample.to_unix_ms;
    runs[runs.length - 1].push([(sample.from_unix_ms + end) / 2, value], [end, value]);
  }
  return runs;
}

/** @param {Scale} x @param {number} from @param {number} to */
function spanStyle(x, from, to) {
  const left = Math.max(0, x.place(from));
  return `left: ${across(left)}; width: ${across(Math.min(1, x.place(to)) - left)}`;
}

/** @param {string} name @param {Entry[]} entries @param {Scale} x @param {Child} overlay */
function lane(name, entries, x, overlay) {
  // Of those that would cover one another, the longest is drawn.
  const byPlace = new Map([...entries].sort((left, right) => left.to - left.from - (right.to - right.from))
    .map((entry) => [Math.round(MARKS_PER_LANE * x.place(entry.from)), entry]));
  return h("div.track.lane", {key: name},
    h("div.gutter", {}, h("span", {}, name), " ", h("span.quiet", {}, countText(entries.length))),
    // The list of events has the same links, for the keyboard and for screen readers.
    h("div.plot", {"aria-hidden": "true"}, gridLines(x), overlay, [...byPlace.values()].reverse().map((entry) =>
      h("a.mark", {key: entry.id, href: linkToEntry(entry), tabindex: -1, draggable: "false",
                   class: entry.colour + (entry.id === chosenRecord()?.id ? " chosen" : ""),
                   style: spanStyle(x, entry.from, entry.to),
                   title: [timeText(entry.from), entry.title, lengthText(entry)].filter(Boolean).join(" · ")}))));
}

/** @param {typeof CHARTS[number]} chart @param {Timeline} timeline @param {Scale} x @param {number | undefined} time @param {Child} overlay */
function chartView({title, scale, series}, {samples, totals}, x, time, overlay) {
  const values = series.map((each) => samples.map(each.value).filter((value) => value !== undefined));
  const lines = series.map((each) => ({...each, runs: runsOf(samples, each)}));
  const y = scale(lines.flatMap(({runs}) => runs.flat().map(([, value]) => value)));
  const pointed = samples.find((each) => time !== undefined && each.from_unix_ms <= time && time <= each.to_unix_ms);
  const legend = series.map((each, index) => {
    const value = pointed && !pointed.silent ? each.value(pointed) : undefined;
    const text = time === undefined ? values[index].length > 0 && each.overall(totals, values[index]) : value !== undefined && y.text(value);
    return (values[index].length > 0 || index === 0) && legendItem(each.colour, `${each.name} `, h("strong", {}, text || ABSENT));
  });
  return h("div.measure", {key: title, "data-chart": title},
    h("div.caption", {}, h("h3", {}, title), legend), plot(`${title} over time`, lines, x, y, overlay));
}

/** @param {Timeline} timeline */
function pointerHandlers({from_unix_ms: from, to_unix_ms: to}) {
  const shareAt = (/** @type {PointerEvent} */ event) => {
    const box = /** @type {Element} */ (event.currentTarget).querySelector(".axis .plot")?.getBoundingClientRect();
    return box && Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  };
  return {
    onpointermove: (/** @type {PointerEvent} */ event) => point({...pointer, at: shareAt(event)}),
    onpointerleave: () => point({}),
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      if (event.button !== 0 || !/** @type {Element} */ (event.target).closest(".plot")) return;
      point({at: shareAt(event), from: shareAt(event)});
    },
    onpointerup: () => {
      const [left, right] = [pointer.from ?? NaN, pointer.at ?? NaN].sort((one, other) => one - other);
      point({at: pointer.at});
      if (!(right - left > 0.01)) return;
      const start = from + left * (to - from);
      const end = Math.max(start + LEAST_ZOOM_MS, from + right * (to - from));
      location.hash = linkTo({target: chosen("target"), ...fixedRange(start, end)});
    },
  };
}

/** @param {Timeline} timeline @param {Entry[]} entries @returns {Child} */
export function timelineView(timeline, entries) {
  const x = timeScale(timeline);
  const {at, from = at} = pointer;
  const time = at === undefined ? undefined : timeline.from_unix_ms + at * (timeline.to_unix_ms - timeline.from_unix_ms);
  const cursor = at !== undefined && from !== undefined &&
    h("span.cursor", {style: `left: ${across(Math.min(at, from))}; width: ${across(Math.abs(at - from))}`});
  const gaps = timeline.events.filter(({kind}) => ["outage", "no_answer", "no_access", "unwatched"].includes(kind))
    .map((event) => h("span.gap", {style: spanStyle(x, event.from_unix_ms, event.to_unix_ms)}));
  const lanes = new Set(LANE_ORDER.flatMap((kind) => entries.filter((entry) => entry.kind === kind).map((entry) => entry.lane).sort()));
  const scrub = (/** @type {Event} */ event) => point({at: Number(/** @type {HTMLInputElement} */ (event.target).value) / 200});
  return [
    h("div.timeline", pointerHandlers(timeline),
      axis(x),
      h("div.lanes", {}, lanes.size === 0 ? h("p.quiet", {}, "No stall, save, storm or outage in this range.")
        : [...lanes].map((name) => lane(name, entries.filter((entry) => entry.lane === name), x, cursor))),
      CHARTS.map((chart) => chartView(chart, timeline, x, time, [gaps, cursor])),
      axis(x)),
    h("div.track.scrubber", {}, h("div.gutter"),
      h("input", {type: "range", min: 0, max: 200, value: "200", oninput: scrub, onblur: () => point({}),
                  "aria-label": "Read the charts at a time", "aria-valuetext": timeText(time ?? timeline.to_unix_ms)})),
    h("p.quiet.hint", {}, time === undefined
      ? "Figures are for the whole range. Point or slide to read a moment, and drag to zoom. Hatching marks a time with no answer."
      : `Figures are for ${timeText(time)}.`),
  ];
}
