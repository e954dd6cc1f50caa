#include "server/config/config.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "server/config/config_text.h"
#include "server/config/process.h"
#include "server/config/settings.h"

namespace cowbell {
namespace {

constexpr int kDeepestInclude = 16;
constexpr int kMostIncludedFiles = 1024;

// A directive that takes many words takes them in one as well, as CONFIG SET has to give them.
Status assign(const Directive& directive, Arguments values) {
  if (values.empty() || (values.size() > 1 && !directive.syntax.takes_many)) {
    const bool has_comment = values.size() > 1 && values[1].starts_with('#');
    return fail(has_comment ? "a comment must be on a line of its own"
                            : "wrong number of arguments");
  }
  if (!directive.syntax.takes_many || values.size() > 1) return directive.syntax.parse(values);
  std::vector<std::string_view> words;
  for (std::string_view rest = values[0]; !rest.empty();) {
    const size_t end = std::min(rest.find(' '), rest.size());
    if (end > 0) words.push_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  if (words.empty()) words.emplace_back("");
  return directive.syntax.parse(words);
}

Status assign(const Directive& directive, std::string_view value) {
  return assign(directive, Arguments(&value, 1));
}

Failure set_failure(std::string_view name, std::string_view why) {
  return fail(fmt::format("CONFIG SET failed (possibly related to argument '{}') - {}", name, why));
}

}  // namespace

Config::Config(Settings& settings)
    : settings_(settings), directives_(effective_directives(settings)) {
  for (Directive& inert : inert_directives()) directives_.push_back(std::move(inert));
  for (const Directive& directive : directives_) {
    by_name_.emplace(directive.name, &directive);
    if (!directive.alias.empty()) by_name_.emplace(directive.alias, &directive);
    defaults_[&directive] = directive.syntax.show();
  }
  // Valkey's names for the same things.
  by_name_.emplace("commandlog-execution-slower-than", find("slowlog-log-slower-than"));
  by_name_.emplace("commandlog-slow-execution-max-len", find("slowlog-max-len"));

  on_change({"dir"}, [&settings] { return enter_directory(settings.process); });
  on_change({"loglevel"}, [&settings]() -> Status {
    log::set_level(settings.process.loglevel);
    return {};
  });
}

const Directive* Config::find(std::string_view name) const {
  const auto found = by_name_.find(to_lower(name));
  return found != by_name_.end() ? found->second : nullptr;
}

Status Config::load(Arguments command_line) {
  if (!command_line.empty() && !command_line[0].starts_with('-')) {
    std::error_code error;
    file_ = std::filesystem::absolute(command_line[0], error);
    if (error) return fail_errno("cannot find the configuration file", error.value());
    COWBELL_TRY(load_file(std::string(command_line[0])));
    command_line = command_line.subspan(1);
  }
  const bool input_first = !command_line.empty() && command_line.front() == "-";
  if (input_first || (!command_line.empty() && command_line.back() == "-")) {
    COWBELL_TRY(load_file("/dev/stdin"));
    command_line = command_line.subspan(input_first ? 1 : 0, command_line.size() - 1);
  }
  const Result<std::vector<ConfigLine>> lines = parse_options(command_line);
  COWBELL_TRY(lines);
  for (const ConfigLine& line : *lines) COWBELL_TRY(load_line(line));
  return {};
}

Status Config::load_file(const std::string& path) {
  const Result<std::string> text = read_config_file(path);
  COWBELL_TRY(text);
  return load_text(*text, path);
}

Status Config::load_text(std::string_view text, std::string_view name) {
  const Result<std::vector<ConfigLine>> lines = parse_config_text(text, name);
  COWBELL_TRY(lines);
  for (const ConfigLine& line : *lines) {
    const Status loaded = load_line(line);
    if (!loaded && !on_bad_line_) return loaded;
    if (!loaded) on_bad_line_(loaded.error().message);
  }
  return {};
}

Status Config::try_value(const Directive& directive, std::string_view value) {
  return assign(directive, value);
}

Status Config::load_line(const ConfigLine& line) {
  const std::string name = to_lower(line.words[0]);
  const std::vector<std::string_view> values(line.words.begin() + 1, line.words.end());
  const Status status = load_directive(name, values, line);
  if (status) return {};
  // What follows a mistyped separator, as in "requirepass=word", may be a password.
  const size_t plain =
      std::min<size_t>(name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_."), 64);
  if (plain < name.size()) {
    return fail(fmt::format("{}: unknown directive: {} follows {}, where a plain space should",
                            line.origin, quote(name.substr(plain, 1)),
                            quote(name.substr(0, plain))));
  }
  return fail(fmt::format("{}: {}: {}", line.origin, name, status.error().message));
}

Status Config::load_directive(const std::string& name, Arguments values, const ConfigLine& line) {
  if (name == "include") {
    if (values.size() != 1) return fail("wrong number of arguments");
    return include(std::string(values[0]));
  }
  if (name == "user" || name == "rename-command") {
    if (name == "user" ? values.empty() : values.size() != 2)
      return fail("wrong number of arguments");
    auto& lines = name == "user" ? settings_.security.users : settings_.security.renamed_commands;
    lines.push_back({{values.begin(), values.end()}, line.origin});
    return {};
  }
  if (name == "loadmodule") return fail("modules are not supported");
  if (name == "sentinel")
    return fail("this server is not a Sentinel; run redis-sentinel beside it");
  const Directive* directive = find(name);
  if (directive == nullptr) return fail("unknown directive");

  const bool repeated = !given_.insert(directive).second;
  if (include_depth_ > 0) given_by_includes_.insert(directive);
  if (directive->has(kInert) && !repeated) without_effect_.emplace_back(directive->name);
  if (name != "save") return assign(*directive, values);

  // The first `save` replaces the default rules, and later ones add to it. But as in Redis, after
  // an `include`, even one that matches no file, each one in that file replaces all before it.
  const std::string replaced = std::exchange(latest_save_, include_depth_ == 0 ? line.origin : "");
  if (has_included_ && !replaced.empty() && !settings_.persistence.save.empty())
    without_effect_.push_back(
        fmt::format("save at {} (after an include only the last counts)", replaced));
  if (has_included_ || !std::exchange(adds_saves_, true)) return assign(*directive, values);
  std::vector<SaveRule>& rules = settings_.persistence.save;
  std::vector<SaveRule> earlier = std::exchange(rules, {});
  Status status = assign(*directive, values);
  if (!status || !rules.empty()) {
    earlier.insert(earlier.end(), rules.begin(), rules.end());
    rules = std::move(earlier);
  }
  return status;
}

Status Config::include(const std::string& pattern) {
  if (include_depth_ == kDeepestInclude) {
    return fail(
        fmt::format("nested more than {} deep; does a file include itself?", kDeepestInclude));
  }
  const std::string& dir = settings_.process.dir;
  std::vector<std::string> paths{pattern.starts_with('/') || dir == "." ? pattern
                                                                        : dir + "/" + pattern};
  if (pattern.find_first_of("*?[") != std::string::npos) {
    glob_t found{};
    glob(paths[0].c_str(), 0, nullptr, &found);
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  for (const std::string& path : paths) {
    if (++included_files_ > kMostIncludedFiles)
      return fail(fmt::format("more than {} files", kMostIncludedFiles));
    ++include_depth_;
    has_included_ = false;
    const Status status = load_file(path);
    --include_depth_;
    COWBELL_TRY(status);
  }
  has_included_ = true;
  return {};
}

void Config::on_change(const std::vector<std::string_view>& directives,
                       std::function<Status()> apply) {
  Listener& listener = listeners_.emplace_back(Listener{{}, std::move(apply)});
  for (const std::string_view name : directives) listener.directives.insert(by_name_.at(name));
}

Status Config::set(Arguments pairs, bool may_set_guarded) {
  struct Change {
    const Directive* directive;
    std::string_view value;
    std::string before;
  };
  std::vector<Change> changes;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    const Directive* directive = find(pairs[i]);
    if (directive == nullptr) {
      return fail(
          fmt::format("Unknown option or number of arguments for CONFIG SET - '{}'", pairs[i]));
    }
    if (directive->has(kStartOnly)) return set_failure(pairs[i], "can't set immutable config");
    if (directive->has(kGuarded) && !may_set_guarded)
      return set_failure(pairs[i], "can't set protected config");
    for (const Change& change : changes) {
      if (change.directive == directive) return set_failure(pairs[i], "duplicate parameter");
    }
    changes.push_back({directive, pairs[i + 1], directive->syntax.show()});
  }

  std::vector<const Listener*> applied;
  const auto undo = [&](const Directive& culprit, const Error& error) {
    for (const Change& change : changes) assign(*change.directive, change.before);
    for (const Listener* listener : applied) {
      if (const Status status = listener->apply(); !status) {
        log::warning("CONFIG SET failed, and so did going back: {}", status.error().message);
      }
    }
    return set_failure(culprit.name, error.message);
  };
  for (const Change& change : changes) {
    if (const Status status = assign(*change.directive, change.value); !status) {
      return undo(*change.directive, status.error());
    }
  }
  for (const Listener& listener : listeners_) {
    const auto cause = std::find_if(changes.begin(), changes.end(), [&](const Change& change) {
      // Naming the same certificate file again is how a renewed one is loaded.
      const bool rereads =
          change.directive->name.ends_with("-file") || change.directive->name == "requirepass";
      return listener.directives.contains(change.directive) &&
             (rereads || change.directive->syntax.show() != change.before);
    });
    if (cause == changes.end()) continue;
    applied.push_back(&listener);
    if (const Status status = listener.apply(); !status)
      return undo(*cause->directive, status.error());
  }
  for (const Change& change : changes) {
    if (change.directive->has(kInert) && change.directive->syntax.show() != change.before)
      log::notice("CONFIG SET {} has no effect here", change.directive->name);
  }
  return {};
}

}  // namespace cowbell
