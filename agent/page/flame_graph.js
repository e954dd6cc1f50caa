// A stall's stacks, with callers above and each frame as wide as its time.

import {across, legendItem} from "./charts.js";
import {h, redraw} from "./dom.js";
import {durationText, percentText} from "./format.js";

/** @typedef {{name: string, path: string, depth: number, start: number, end: number, colour: string}} Frame */

/** The paths of the frames that the reader is on, and has zoomed to. */
const place = {stall: "", current: "", zoomed: ""};

/** Each comes before those that it calls. @param {Stack[]} stacks */
function framesOf(stacks) {
  /** @type {Map<string, Frame>} */
  const frames = new Map();
  let start = 0;
  const text = (/** @type {Stack} */ stack) => `${stack.frames.join("\0")}\0`;
  for (const stack of [...stacks].sort((left, right) => (text(left) < text(right) ? -1 : 1))) {
    for (let depth = 0; depth <= stack.frames.length; ++depth) {
      const path = stack.frames.slice(0, depth).join(";");
      const name = stack.frames[depth - 1] ?? "all";
      const colour = !name.endsWith("_[k]") ? "amber" : stack.part === "blocked" ? "blue" : "purple";
      const frame = frames.get(path) ?? {name: name.replace(/_\[k\]$/, ""), path, depth, start, end: start, colour};
      frames.set(path, {...frame, end: start + stack.seconds});
    }
    start += stack.seconds;
  }
  return [...frames.values()];
}

/** @param {Frame} one @param {Frame} other */
function overlap(one, other) {
  return one.start < other.end && other.start < one.end;
}

/** @param {string} key @param {Frame} from @param {Frame[]} frames */
function neighbour(key, from, frames) {
  const beside = frames.filter(({depth}) => depth === from.depth);
  if (key === "ArrowLeft") return beside[beside.indexOf(from) - 1];
  if (key === "ArrowRight") return beside[beside.indexOf(from) + 1];
  const step = key === "ArrowUp" ? -1 : key === "ArrowDown" ? 1 : NaN;
  return frames.find((frame) => frame.depth === from.depth + step && overlap(frame, from));
}

/** @param {string} stall Its id. @param {Stack[]} stacks @returns {Child} */
export function flameGraph(stall, stacks) {
  if (place.stall !== stall) Object.assign(place, {stall, current: "", zoomed: ""});
  const all = framesOf(stacks);
  const zoomed = all.find(({path}) => path === place.zoomed) ?? all[0];
  const frames = all.filter((frame) => overlap(frame, zoomed));
  const current = frames.find(({path}) => path === place.current) ?? zoomed;
  const x = (/** @type {number} */ seconds) => Math.min(1, Math.max(0, (seconds - zoomed.start) / (zoomed.end - zoomed.start)));
  const told = (/** @type {Frame} */ {name, start, end}) =>
    `${name}: ${durationText(end - start)}, ${percentText((end - start) / all[0].end)}`;
  const go = (/** @type {Partial<typeof place>} */ change) => () => {
    Object.assign(place, change);
    redraw();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const next = neighbour(event.key, current, frames);
    if (!next) return;
    event.preventDefault();
    /** @type {HTMLElement} */ (event.currentTarget).querySelectorAll("button")[frames.indexOf(next)].focus();
  };
  const rows = 1 + Math.max(...all.map(({depth}) => depth));
  return [
    h("div.caption", {}, legendItem("amber", "The server's code"), legendItem("purple", "The kernel"), legendItem("blue", "Asleep in the kernel")),
    h("div.flame", {role: "toolbar", "aria-label": "Stack frames", style: `--rows: ${rows}`, onkeydown}, frames.map((frame) =>
      h("button", {key: frame.path, type: "button", class: frame.colour, title: told(frame), tabindex: frame === current ? 0 : -1,
                   style: `left: ${across(x(frame.start))}; width: ${across(x(frame.end) - x(frame.start))}; --row: ${frame.depth}`,
                   onfocus: go({current: frame.path}), onclick: go({zoomed: frame.path})}, frame.name))),
    h("p.frame", {}, told(current)),
    h("p.quiet", {}, "Callers are above. Choose a frame to zoom to it, and “all” to zoom out. The arrow keys move between frames."),
  ];
}
