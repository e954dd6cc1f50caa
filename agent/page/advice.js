// Findings and advice, with each command completed so that it works in a shell on the agent's host.

import {h} from "./dom.js";
import {capitalised, wordsOf} from "./format.js";
import {SEVERITIES, copyButton} from "./parts.js";
import {linkTo} from "./route.js";

const DEFAULT_ADDRESS = "127.0.0.1:19121";

/** @param {string} word */
function shellWord(word) {
  return /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {Agent} agent */
function addressOf({listen}) {
  // A certificate names the host that the browser asked for.
  if (location.protocol === "https:") return location.origin;
  return listen.endsWith(":0") ? location.host : listen.replace(/^0\.0\.0\.0:/, "127.0.0.1:");
}

/** @param {string} command Such as "cowbell keys". @param {Agent} agent @param {Target} [target] */
export function completed(command, agent, target) {
  const [program, subcommand, ...rest] = command.split(" ");
  if (program !== "cowbell") return command;
  const words = [/^\/usr(\/local)?\/bin\/cowbell$/.test(agent.tool) ? program : shellWord(agent.tool), subcommand, ...rest];
  if (subcommand === "keys") return [...words, target?.target_options ?? ""].join(" ").trim();
  if (target && subcommand !== "tune") words.push("--target", shellWord(target.target));
  if (addressOf(agent) !== DEFAULT_ADDRESS) words.push("--agent", shellWord(addressOf(agent)));
  return words.join(" ");
}

/** @param {string} command */
export function commandLine(command) {
  // A line breaks between words, not after the dashes of an option.
  const words = command.split(" ").map((word, index) => [index > 0 && " ", h("span", {}, word)]);
  return h("div.command", {}, h("code", {}, words), copyButton("Copy", command));
}

/**
 * For the agent's own words only: in a server's, a backtick means nothing.
 * @param {string} advice @param {Agent} agent @param {Target} [target] @returns {Child}
 */
export function adviceView(advice, agent, target) {
  const [, command, then] = /^((?:echo|sysctl) [^,]+)(?:, and (.*))?$/.exec(advice) ?? [];
  if (command) {
    return [h("p", {}, "As root on the agent's host:"), commandLine(command), then && h("p", {}, `Then ${then}`)];
  }
  const pieces = advice.split("`");
  const commands = pieces.filter((_, index) => index % 2 === 1);
  // The sentence names a command in short, and the line below it is the one to paste.
  const text = pieces.map((piece, index) => (index % 2 === 1 ? h("em", {}, piece) : piece));
  return [h("p", {}, text), commands.map((each) => commandLine(completed(each, agent, target)))];
}

/** With a link in place of the command that shows a stall. @param {Finding} finding @param {string} target @returns {Child} */
export function evidenceView({check, evidence}, target) {
  const [, text, stall] = /^(.*) See `cowbell report --stall (\w+)`\.$/s.exec(evidence) ?? [];
  if (!stall || !check.endsWith("_stalls")) return evidence;
  return [`${text} `, h("a", {href: linkTo({target, stall})}, "Open that stall")];
}

/** @param {Finding} finding */
export function findingTitle({check, severity}) {
  if (check === "next_save" && severity === "critical") return "The next save will not fit";
  return check === "maxmemory" ? "Memory limit" : capitalised(wordsOf(check));
}

/** @param {Severity} severity */
export function severityBadge(severity) {
  return h("span.badge", {class: severity}, severity === "ok" ? "OK" : capitalised(severity));
}

/** The worst first. @param {Finding[]} findings @param {Agent} agent @param {Target} [target] */
export function findingList(findings, agent, target) {
  const sorted = SEVERITIES.flatMap((severity) => findings.filter((each) => each.severity === severity));
  return sorted.length > 0 && h("ul.findings", {}, sorted.map((finding) =>
    h("li", {key: finding.check, class: finding.severity},
      severityBadge(finding.severity),
      h("div", {},
        h("p", {}, h("strong", {}, findingTitle(finding)), " ", evidenceView(finding, target?.target ?? "")),
        finding.fix && h("div.fix", {}, adviceView(finding.fix, agent, target))))));
}
