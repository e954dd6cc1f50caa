// Keeps the page in step with its address and with the agent, and says how old it is.

import {load} from "./api.js";
import {h, hasSelection, patch} from "./dom.js";
import {fleetView} from "./fleet.js";
import {ageText, capitalised, hasLocalZone, timeText, zoneText} from "./format.js";
import {recordView} from "./record.js";
import {chosen, chosenRecord, linkTo, linkWith, subject} from "./route.js";
import {serverView} from "./server.js";

const REFRESH_MS = 1000;
/** An answer costs the agent and the browser more with each server in it. */
const REFRESH_MS_PER_SERVER = 15;
const STALE_AFTER_MS = 6000;
const BELL = "M9 2h6v4h2l3 13H4L7 6h2zm2 2v2h2V4zM10 20h4a2 2 0 0 1-4 0z";
const [header, main] = [...document.querySelectorAll("header, main")].map((each) => /** @type {HTMLElement} */ (each));

/** For the present subject only. `at` is by the browser's clock. @type {{data: Data, at: number} | undefined} */
let loaded;
let shownSubject = subject();
let failure = "";
let latestRequest = 0;
let timer = 0;

function isStale() {
  return failure !== "" || (loaded !== undefined && Date.now() - loaded.at > STALE_AFTER_MS);
}

/** @returns {Child} */
function headerView() {
  const [target, record] = [chosen("target"), chosenRecord()];
  const crumb = (/** @type {string} */ text, /** @type {string} */ href, /** @type {boolean} */ isLast) =>
    h("li", {}, h("a", {href, "aria-current": isLast && "page"}, text));
  const age = loaded && ageText(Date.now() - loaded.at);
  const isUtc = chosen("zone") === "utc";
  return [
    h("div.bar", {},
      h("span.brand", {}, h("svg", {viewBox: "0 0 24 24", "aria-hidden": "true"}, h("path", {d: BELL})), "Cowbell"),
      h("nav", {"aria-label": "Breadcrumbs"}, h("ol", {},
        crumb("Servers", linkTo({}), !target),
        target && crumb(target, linkTo({target}), !record),
        target && record && crumb(capitalised(record.kind), linkWith({}), true))),
      h("p.freshness", {class: isStale() ? "critical" : loaded && "ok"},
        h("span.age", {}, age ? `Updated ${age} ago` : "No data", hasSelection() && ", but for the selected text"),
        h("span.zone", {}, `Times in ${zoneText()}`),
        hasLocalZone() && h("a", {href: linkWith({zone: isUtc ? "" : "utc"})}, isUtc ? "Use local time" : "Use UTC"))),
    h("div", {role: "alert"}, isStale() && h("p.alarm", {},
      h("strong", {}, failure ? `The agent does not answer: ${failure}. ` : "Waiting for the agent. "),
      loaded && `All that is below is from ${timeText(loaded.data.agent.now_unix_ms)}, and may have changed since.`)),
  ];
}

/** @returns {Child} */
function mainView() {
  const data = loaded?.data;
  if (data?.view === "fleet") return fleetView(data);
  if (data?.view === "server") return serverView(data);
  if (data?.view === "record") return recordView(data);
  const why = data?.why ?? (failure ? "There is nothing to show until the agent answers. The page keeps trying." : "Loading…");
  return [h("h1", {}, chosen("target") || "Servers"), h("p.card.empty", {}, why)];
}

/** @param {boolean} gently False if the reader asked for the change. */
function draw(gently) {
  const record = loaded?.data.view === "record" && loaded.data.entry.title;
  document.title = [record, chosen("target"), "Cowbell"].filter(Boolean).join(" · ");
  main.classList.toggle("stale", isStale());
  patch(header, headerView(), false);
  patch(main, h("div.view", {key: `${shownSubject} ${loaded?.data.view}`}, mainView()), gently);
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const outcome = document.hidden && loaded ? undefined : await load().catch((/** @type {Error} */ error) => error);
  if (request !== latestRequest) return;
  const viewBefore = loaded?.data.view;
  if (outcome instanceof Error) {
    failure = outcome.name === "Error" ? outcome.message : outcome.name === "TimeoutError" ? "it timed out" : "the connection failed";
  } else if (outcome) {
    failure = "";
    loaded = {data: outcome, at: Date.now()};
  }
  const servers = loaded?.data.view === "fleet" ? loaded.data.targets.length : 1;
  timer = setTimeout(refresh, Math.min(STALE_AFTER_MS / 2, Math.max(REFRESH_MS, servers * REFRESH_MS_PER_SERVER)));
  if (outcome) draw(loaded?.data.view === viewBefore);
}

addEventListener("hashchange", () => {
  if (subject() !== shownSubject) {
    shownSubject = subject();
    loaded = undefined;
    main.focus({preventScroll: true});
    scrollTo(0, 0);
  }
  draw(false);
  refresh();
});
addEventListener("redraw", () => draw(true));
document.addEventListener("visibilitychange", refresh);
// The age goes on counting while a request hangs.
setInterval(() => {
  main.classList.toggle("stale", isStale());
  patch(header, headerView(), false);
}, REFRESH_MS / 2);
draw(false);
refresh();
