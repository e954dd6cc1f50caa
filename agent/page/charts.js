// Lines are SVG that stretches to its box, and all text is HTML placed by percentages. So a chart
// needs no measuring, follows the theme, and its labels are as readable as any other text.

import {h} from "./dom.js";
import {percentText, sizeText} from "./format.js";
import {quiet} from "./parts.js";

/**
 * @typedef {{place: (value: number) => number, ticks: number[], text: (value: number) => string}} Scale
 * @typedef {{colour: string, runs: [number, number][][], filled?: boolean, dashed?: boolean}} Line
 * A line is broken between its runs.
 */

/** From 0 to 1, as a CSS length. @param {number} share */
export function across(share) {
  return `${(100 * Math.min(1, Math.max(0, share))).toFixed(2)}%`;
}

/** From 0 to a round number. Sizes are round in binary. @param {number} most @param {Scale["text"]} text @returns {Scale} */
export function linearScale(most, text) {
  const unit = text === sizeText ? 2 ** Math.floor(Math.log2(most)) : 10 ** Math.floor(Math.log10(most));
  const top = unit * ((text === sizeText ? [1, 1.5, 2] : [1, 2, 3, 4, 6, 8, 10]).find((each) => each * unit >= most) ?? 1);
  return {place: (value) => value / top, ticks: [0, top / 2, top], text};
}

/** @param {number} least @param {number} most @param {Scale["text"]} text @returns {Scale} */
export function logScale(least, most, text) {
  const low = Math.floor(Math.log10(least));
  const decades = 2 * Math.max(1, Math.ceil((Math.log10(most) - low) / 2));
  return {place: (value) => Math.max(0, (Math.log10(value) - low) / decades),
          ticks: [0, decades / 2, decades].map((each) => Number(`1e${low + each}`)), text};
}

/** @param {Line} line @param {Scale} x @param {Scale} y */
function paths({colour, runs, filled, dashed}, x, y) {
  const at = (/** @type {number} */ value) => (1000 * x.place(value)).toFixed(1);
  const outlines = runs.map((run) => run.map(([left, up]) => `${at(left)},${(100 - 100 * y.place(up)).toFixed(1)}`).join("L"));
  const areas = runs.map((run, index) => `M${at(run[0][0])},100L${outlines[index]}V100Z`);
  return [filled && h("path.area", {class: colour, d: areas.join("")}),
          h("path.line", {class: colour + (dashed ? " dashed" : ""), d: outlines.map((each) => `M${each}`).join("")})];
}

/** @param {Scale} x */
export function gridLines(x) {
  return x.ticks.map((tick) => h("span.rule", {style: `left: ${across(x.place(tick))}`}));
}

/** @param {string} label @param {Line[]} lines @param {Scale} x @param {Scale} y @param {Child} [overlay] */
export function plot(label, lines, x, y, overlay) {
  return h("div.track.chart", {},
    h("div.gutter", {}, y.ticks.map((tick) => h("span", {style: `bottom: ${across(y.place(tick))}`}, y.text(tick)))),
    h("div.plot", {}, gridLines(x),
      h("svg", {viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": label},
        lines.map((line) => paths(line, x, y))),
      overlay));
}

/** @param {Scale} x */
export function axis(x) {
  return h("div.track.axis", {}, h("div.gutter"), h("div.plot", {}, x.ticks.map((tick) =>
    h("span", {style: `left: ${across(x.place(tick))}`, class: x.place(tick) > 0.975 && "last"}, x.text(tick)))));
}

/** @param {string} colour @param {Child[]} text */
export function legendItem(colour, ...text) {
  return h("span.legend", {}, h("span.swatch", {class: colour}), text);
}

/** Parts of a whole. @param {{name: string, colour: string, value: number}[]} parts @param {Scale["text"]} text @returns {Child} */
export function splitBar(parts, text) {
  const present = parts.filter(({value}) => value > 0).sort((left, right) => right.value - left.value);
  const whole = present.reduce((sum, {value}) => sum + value, 0);
  return [
    h("div.split", {}, present.map(({colour, value}) => h("span", {class: colour, style: `width: ${across(value / whole)}`}))),
    h("ul.shares", {}, present.map(({name, colour, value}) =>
      h("li", {}, legendItem(colour, name), h("strong", {}, text(value)), h("span.quiet", {}, percentText(value / whole))))),
  ];
}

/** @param {[name: string, value: number][]} rows @param {Scale["text"]} text @param {string} colour */
export function barList(rows, text, colour) {
  if (rows.length === 0) return quiet("None was seen.");
  const most = Math.max(...rows.map(([, value]) => value));
  return h("ul.bars", {}, rows.map(([name, value]) =>
    h("li", {}, h("span", {}, name), h("strong", {}, text(value)),
      h("span.meter", {class: colour}, h("span", {style: `width: ${across(value / most || 0)}`})))));
}

/** @param {MissCurve} curve @returns {Child} */
export function missCurveChart({points, adaptive_miss_ratio: adaptive}) {
  const first = Math.log2(points[0].bytes);
  const doublings = Math.log2(points[points.length - 1].bytes) - first;
  /** @type {Scale} */
  const x = {place: (bytes) => 0.06 + (0.88 * (Math.log2(bytes) - first)) / doublings,
             ticks: points.map(({bytes}) => bytes), text: sizeText};
  const y = linearScale(Math.min(1, Math.max(0.01, ...points.map((point) => 1.3 * point.miss_ratio))), percentText);
  const dots = points.map(({bytes, miss_ratio: ratio}) =>
    h("span.dot.blue", {style: `left: ${across(x.place(bytes))}; bottom: ${across(y.place(ratio))}`},
      h("span", {}, percentText(ratio))));
  return [
    quiet(`The share of reads that would miss at each size. maxmemory is ${sizeText(points.find(({scale}) => scale === 1)?.bytes)}.`),
    h("div.alone", {}, plot("Miss ratio by memory", [{colour: "blue", runs: [points.map((point) => [point.bytes, point.miss_ratio])]}], x, y, dots), axis(x)),
    adaptive !== undefined && h("p", {}, `At that size, an adaptive policy would miss ${percentText(adaptive)}.`),
  ];
}
