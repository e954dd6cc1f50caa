import {adviceView, commandLine, completed} from "./advice.js";
import {splitBar} from "./charts.js";
import {h} from "./dom.js";
import {flameGraph} from "./flame_graph.js";
import {capitalised, durationText, wordsOf} from "./format.js";
import {card, facts, quiet} from "./parts.js";

const PARTS = [
  ["user", "Running its own code", "amber"], ["kernel", "Running in the kernel", "purple"],
  ["cpu_wait", "Waiting for a CPU", "pink"], ["blocked", "Asleep in a system call", "blue"],
  ["stopped", "Stopped", "red"], ["steal", "Taken by the hypervisor", "grey"], ["serving", "Free to serve", "green"],
];

/** @param {Stall} stall @param {RecordData} data @returns {Child} */
export function stallView(stall, {agent, target}) {
  const {split_seconds: split, stacks = []} = stall;
  return [
    h("div.columns", {},
      card("What to do", adviceView(stall.advice, agent, target),
        facts([["Command", stall.command], ["Work", stall.work && capitalised(wordsOf(stall.work))], ["I/O thread", stall.io_thread],
               ["Recurs", stall.pattern], ["At the same time", stall.coincides]]),
        quiet("This record, in a terminal on the agent's host:"),
        commandLine(completed(`cowbell report --stall ${stall.id}`, agent, target))),
      card("Where the time went", split
        ? splitBar(PARTS.map(([part, name, colour]) => ({name, colour, value: split[part]})), durationText)
        : quiet("The probes did not time this stall. They need the agent to run on the server's host."))),
    card("Flame graph", stacks.some(({seconds}) => seconds > 0) ? flameGraph(stall.id, stacks)
      : quiet("This record has no stacks. The probes take them, and only the newest and the longest stalls keep theirs.")),
  ];
}
