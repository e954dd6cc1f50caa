#include "agent/daemon/target_rules.h"

#include <fmt/core.h>
#include <pwd.h>

#include <algorithm>

#include "agent/model/units.h"
#include "agent/sources/credentials.h"
#include "agent/sources/split.h"
#include "agent/sources/stream.h"
#include "common/kernel.h"
#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLongestName = 200;

std::string text_in(const OptionTexts& table, const std::string& key) {
  const auto found = table.find(key);
  return found == table.end() ? "" : std::string(trimmed(found->second));
}

TlsFiles tls_files_in(const OptionTexts& table) {
  return {text_in(table, "tls-ca"), text_in(table, "tls-cert"), text_in(table, "tls-key"),
          text_in(table, "tls-server-name")};
}

Result<Labels> labels_in(const OptionTexts& table) {
  constexpr std::string_view kPrefix = "labels.";
  Labels labels;
  for (const auto& [key, value] : table) {
    if (!key.starts_with(kPrefix)) continue;
    const std::string name = key.substr(kPrefix.size());
    if (!glob_matches("[a-z_]*", name, true) || glob_matches("*[^a-z0-9_]*", name, true) ||
        name.starts_with("__")) {
      return fail(quote(name) + " is no label name: use letters, digits and _");
    }
    if (name == "target" || name == "le" || name == "quantile") {
      return fail("the label " + name + " is the agent's own");
    }
    if (value.size() > kLongestName) return fail("the label " + name + " is over 200 bytes");
    labels.emplace_back(name, value);
  }
  return labels;
}

bool is_plain_match(const std::string& pattern, const std::string& value) {
  return pattern.empty() || (!value.empty() && glob_matches(pattern, value));
}

void take_login(const Endpoint& login, Endpoint& endpoint) {
  endpoint.user = login.user;
  endpoint.password = login.password;
  endpoint.password_file = login.password_file;
  if (!login.tls_context || endpoint.transport == Endpoint::Transport::kUnix) return;
  endpoint.transport = Endpoint::Transport::kTls;
  endpoint.tls = login.tls;
  endpoint.tls_context = login.tls_context;
}

}  // namespace

Result<bool> switch_option(const OptionTexts& options, const std::string& name) {
  const std::string text = to_lower(text_in(options, name));
  if (text == "true" || text == "yes" || text == "on") return true;
  if (text.empty() || text == "false" || text == "no" || text == "off") return false;
  return fail(name + " is true or false, not " + quote(text));
}

Result<ProcessSelector> ProcessSelector::parse(const OptionTexts& table) {
  ProcessSelector selector{.unit = text_in(table, "unit"),
                           .container = text_in(table, "container"),
                           .pod = text_in(table, "pod"),
                           .kubernetes_namespace = text_in(table, "namespace"),
                           .pid_file = text_in(table, "pid-file")};
  if (!selector.unit.empty() && !selector.unit.ends_with(".service")) selector.unit += ".service";
  if (!selector.pod.empty() && selector.kubernetes_namespace.empty()) {
    return fail("a pod needs its namespace too");
  }
  if (const std::string user = text_in(table, "user"); !user.empty()) {
    const passwd* account = getpwnam(user.c_str());
    const int64_t number = account != nullptr ? account->pw_uid : parse_int64(user).value_or(-1);
    if (number < 0 || number >= UINT32_MAX) return fail("this host has no user " + quote(user));
    selector.user = number;
  }
  if (const std::string port = text_in(table, "port"); !port.empty()) {
    const int64_t number = parse_int64(port).value_or(0);
    if (number < 1 || number > UINT16_MAX) return fail("a port is a number from 1 to 65535");
    selector.port = static_cast<uint16_t>(number);
  }
  return selector;
}

bool ProcessSelector::matches(const FoundServer& server) const {
  const Workload& workload = server.workload;
  const bool names_a_container = !container.empty() || !kubernetes_namespace.empty();
  // Anyone who may start a container chooses its user, and in a pod its name.
  const bool chose_its_user = !workload.container.empty() && !names_a_container && unit.empty();
  if (user && (server.user != user || chose_its_user)) return false;
  if (!container.empty() && kubernetes_namespace.empty() && !workload.pod.empty()) return false;
  if (names_a_container && workload.self_named && unit.empty()) return false;
  return is_plain_match(unit, workload.unit) && is_plain_match(container, workload.container) &&
         is_plain_match(pod, workload.pod) &&
         is_plain_match(kubernetes_namespace, workload.kubernetes_namespace) &&
         (port == 0 || port == server.port) &&
         (pid_file.empty() || read_number(pid_file) == server.process->pid());
}

bool ProcessSelector::proves_identity() const {
  const auto narrows = [](std::string_view pattern) {
    return !pattern.empty() && pattern[0] != '*' && pattern[0] != '?' && pattern[0] != '[';
  };
  return user || narrows(unit) || narrows(kubernetes_namespace) ||
         (kubernetes_namespace.empty() && narrows(container));
}

Result<ConfiguredTarget> ConfiguredTarget::parse(const OptionTexts& table) {
  Result<Endpoint> endpoint = endpoint_with_credentials(
      text_in(table, "url"), text_in(table, "password-file"), tls_files_in(table));
  COWBELL_TRY(endpoint);
  const Result<Labels> labels = labels_in(table);
  const Result<ProcessSelector> tie = ProcessSelector::parse(table);
  COWBELL_TRY(labels);
  COWBELL_TRY(tie);
  const std::string name = text_in(table, "name");
  if (name != plain_text(name, kLongestName)) {
    return fail("a target's name is up to 200 characters of printable ASCII");
  }
  return ConfiguredTarget{{name.empty() ? endpoint->name() : name, {*endpoint}, *labels},
                          *tie == ProcessSelector() ? std::nullopt : std::optional(*tie)};
}

Result<DiscoveryRule> DiscoveryRule::parse(const OptionTexts& table) {
  DiscoveryRule rule{.login = {.user = text_in(table, "username")}};
  COWBELL_TRY(ProcessSelector::parse(table).map([&](const auto& it) { rule.selector = it; }));
  COWBELL_TRY(labels_in(table).map([&](const Labels& it) { rule.labels = it; }));
  COWBELL_TRY(switch_option(table, "tune").map([&](bool on) { rule.tune = on; }));
  COWBELL_TRY(switch_option(table, "ignore").map([&](bool on) { rule.ignore = on; }));
  const std::string password_file = text_in(table, "password-file");
  const TlsFiles tls = tls_files_in(table);
  if ((!password_file.empty() || !tls.certificate.empty() || rule.tune) &&
      !rule.selector.proves_identity()) {
    return fail(
        "a [[discovered]] rule with a password, a certificate or tune = true must name a user, a "
        "unit, a container or a namespace, by a pattern that does not begin with a wildcard; any "
        "process can call itself Redis and take a port");
  }
  rule.login.password_file = password_file;
  if (!password_file.empty()) {
    COWBELL_TRY(read_password(password_file).map([&](auto line) { rule.login.password = line; }));
  }
  if (!tls.ca.empty() || !tls.certificate.empty() || !tls.server_name.empty()) {
    COWBELL_TRY(load_tls_files(tls, rule.login));
  }
  return rule;
}

Result<ScrapeRule> ScrapeRule::parse(const OptionTexts& table) {
  std::string url = text_in(table, "url");
  const bool any_port = url.ends_with(":*");
  if (any_port) url.resize(url.size() - 2);
  // A host may hold a % but no *, so one stands in for the other while the URL is parsed.
  std::replace(url.begin(), url.end(), '*', '%');
  Result<Endpoint> login =
      endpoint_with_credentials(url, text_in(table, "password-file"), tls_files_in(table));
  COWBELL_TRY(login);
  if (login->transport == Endpoint::Transport::kUnix) {
    return fail("a [[scrape]] url is redis:// or rediss://; a socket can be a [[target]]");
  }
  std::string pattern = login->host;
  std::replace(pattern.begin(), pattern.end(), '%', '*');
  return ScrapeRule{*login, pattern, any_port};
}

bool ScrapeRule::allows(const Endpoint& asked) const {
  if (asked.transport != login.transport || (!any_port && asked.port != login.port)) return false;
  // A * stays within one part of the name, and 10.0.0.* does not take in the domain 10.0.0.com.
  const auto dots = [](const std::string& host) {
    return std::count(host.begin(), host.end(), '.');
  };
  const bool is_numeric = host_pattern.find_first_not_of("0123456789.*") == std::string::npos;
  return dots(asked.host) == dots(host_pattern) && (!is_numeric || is_ip_address(asked.host)) &&
         glob_matches(host_pattern, asked.host);
}

Labels with_workload(Labels labels, const Workload& workload) {
  for (const auto& known : Labels{{"unit", workload.unit},
                                  {"container", workload.container},
                                  {"pod", workload.pod},
                                  {"namespace", workload.kubernetes_namespace}}) {
    const auto has_its_name = [&](const auto& label) { return label.first == known.first; };
    if (!known.second.empty() && std::none_of(labels.begin(), labels.end(), has_its_name)) {
      labels.push_back(known);
    }
  }
  return labels;
}

std::optional<TargetSpec> TargetRules::spec_for(const FoundServer& server) const {
  static const DiscoveryRule kNoRule;
  const auto found = std::find_if(discovered.begin(), discovered.end(),
                                  [&](const auto& rule) { return rule.selector.matches(server); });
  const DiscoveryRule& rule = found == discovered.end() ? kNoRule : *found;
  if (rule.ignore) return std::nullopt;
  TargetSpec spec{.name = server.name,
                  .endpoints = server.addresses,
                  .labels = with_workload(rule.labels, server.workload),
                  .origin = Origin::kDiscovered,
                  .tunable = rule.tune,
                  .process = server.process};
  for (Endpoint& endpoint : spec.endpoints) take_login(rule.login, endpoint);
  return spec;
}

std::optional<TargetSpec> TargetRules::spec_for_scrape(const Endpoint& asked) const {
  for (const ScrapeRule& rule : scrapes) {
    if (!rule.allows(asked)) continue;
    Endpoint endpoint = asked;
    take_login(rule.login, endpoint);
    return TargetSpec{asked.name(), {endpoint}, {}, Origin::kScraped, /*tunable=*/false};
  }
  return std::nullopt;
}

}  // namespace cowbell::agent
