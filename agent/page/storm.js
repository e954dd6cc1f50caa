import {adviceView} from "./advice.js";
import {barList, missCurveChart} from "./charts.js";
import {h} from "./dom.js";
import {ABSENT, countText, durationText, percentText, shareOf, sizeText} from "./format.js";
import {card, quiet, table, tiles} from "./parts.js";

/** @param {Storm} storm @param {RecordData} data @returns {Child} */
export function stormView(storm, {agent, target}) {
  const estimate = (/** @type {string} */ field, /** @type {string} */ text) => storm.estimated.includes(field) && quiet(text);
  const prefixes = (/** @type {"grown_prefixes" | "evicted_prefixes"} */ field, /** @type {string} */ colour) => [
    barList(storm[field].map(({prefix, bytes}) => [prefix, bytes]), sizeText, colour),
    storm[field].length > 0 && estimate(field, "Estimated from samples.")];
  const idle = storm.victim_idle?.filter(({keys}) => keys > 0).map(({up_to_seconds: limit, keys}) =>
    /** @type {[string, number]} */ ([limit === undefined ? "Longer" : `Up to ${durationText(limit)}`, keys]));
  return [
    tiles([
      {name: "Keys evicted", value: countText(storm.evicted_keys),
       note: `${percentText(shareOf(storm.evicted_keys, storm.keys_before))} of the ${countText(storm.keys_before)} before`},
      {name: "Memory evicted", value: sizeText(storm.evicted_bytes), note: storm.estimated.includes("evicted_bytes") && "estimated"},
      {name: "Hit ratio", value: percentText(storm.hit_ratio_during), note: `${percentText(storm.hit_ratio_before)} before`},
      {name: "maxmemory", value: sizeText(storm.maxmemory_bytes), note: storm.policy},
    ]),
    h("div.columns", {},
      card("What to do", adviceView(storm.advice, agent, target), estimate("cause", "The cause is inferred.")),
      card("Clients", storm.clients.length === 0 ? quiet("None was seen.") : [
        table("clients", ["Client", "Command", "Wrote", "Buffers"], storm.clients.map((client, index) => ({
          key: String(index),
          cells: [[h("strong", {}, client.name || "No name"), " ", h("span.quiet", {}, client.address)], client.command || ABSENT,
                  sizeText(client.written_bytes), sizeText(client.buffer_bytes)],
        }))), estimate("clients", "Estimated from samples.")]),
      card("Prefixes that grew", prefixes("grown_prefixes", "blue")),
      card("Prefixes that were evicted", prefixes("evicted_prefixes", "pink")),
      card("Miss-ratio curve", storm.miss_curve ? missCurveChart(storm.miss_curve)
        : quiet("There is none. A Cowbell server forecasts its misses once it has seen enough reads.")),
      card("Commands", barList(storm.commands.map(({command, calls}) => [command.toUpperCase(), calls]), countText, "teal"),
        idle && [h("h3", {}, "How long the evicted keys had been unused"), barList(idle, countText, "grey")])),
  ];
}
