import {h} from "./dom.js";
import {stamp, timeText, zoneOffsetMs} from "./format.js";
import {choices} from "./parts.js";
import {RANGES, chosenRange, fixedRange, linkWith} from "./route.js";

/** @param {SubmitEvent} event */
function applyTypedRange(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  const [from, to] = [...form.querySelectorAll("input")].map(({valueAsNumber: time}) => time - zoneOffsetMs(time));
  location.hash = linkWith(fixedRange(Math.min(from, to), Math.max(from, to) + (from === to ? 60e3 : 0)));
  form.closest("details")?.removeAttribute("open");
}

/** @param {number} now @returns {Child} */
export function rangePicker(now) {
  const {name, from, to} = chosenRange(now);
  const length = to - from;
  const live = (/** @type {string} */ range) => linkWith({range, from: "", to: ""});
  const until = (/** @type {number} */ end, /** @type {number} */ span) =>
    linkWith(fixedRange(Math.min(end, now) - span, Math.min(end, now)));
  // The fields are filled as the form opens, and no refresh touches them after that.
  const ontoggle = (/** @type {Event} */ event) =>
    /** @type {Element} */ (event.target).querySelectorAll("input").forEach((input, index) => {
      input.value = stamp([from, to][index]).slice(0, 19);
    });
  const field = (/** @type {string} */ label) => h("label", {}, label, h("input", {type: "datetime-local", step: 1, required: true}));
  return [
    h("details.between", {ontoggle},
      h("summary", {}, `${timeText(from)} to ${RANGES.has(name) ? "now" : timeText(to)}`),
      h("form", {onsubmit: applyTypedRange}, field("From"), field("To"), h("button", {}, "Show"))),
    choices("Move the range", [
      {text: "Earlier", href: until(to - length / 2, length), current: false},
      {text: "Zoom out", href: until(to + length / 2, 2 * length), current: false},
      {text: "Later", href: until(to + length / 2, length), current: false}]),
    choices("The last", [...RANGES.keys()].map((range) => ({text: range, href: live(range), current: range === name}))),
  ];
}
