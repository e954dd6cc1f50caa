#pragma once

// Fills the settings from redis.conf and the command line, and changes them at run time.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/config/directive.h"

namespace cowbell {

struct ConfigLine;

class Config {
 public:
  // The settings' values as they are now count as the defaults.
  explicit Config(Settings& settings);

  // `[file | -] [--directive value...]...`: argv without the program. An error names the file and
  // line, and never holds a value. Nothing but the settings is changed; see process.h.
  Status load(Arguments command_line);
  // The contents of a file called `name`.
  Status load_text(std::string_view text, std::string_view name);
  // For a check: has a load report each bad line, as "ORIGIN: why", and go on.
  void on_bad_line(std::function<void(const std::string&)> report) {
    on_bad_line_ = std::move(report);
  }
  // For a check: sets a value as CONFIG GET gives it, and applies nothing.
  static Status try_value(const Directive& directive, std::string_view value);

  // Absolute, or empty if there is none.
  const std::string& file() const { return file_; }
  // Directives that were given but do nothing here, each once.
  const std::vector<std::string>& without_effect() const { return without_effect_; }

  // `apply` runs once after a CONFIG SET has changed any of these. If it fails, the old values are
  // put back and it runs again. It does not run for load().
  void on_change(const std::vector<std::string_view>& directives, std::function<Status()> apply);

  const std::vector<Directive>& directives() const { return directives_; }
  // By any of its names, in any letter case. Null if there is none.
  const Directive* find(std::string_view name) const;
  const std::string& default_of(const Directive& directive) const {
    return defaults_.at(&directive);
  }

  // Names and values in turn; all are set or none. An error is CONFIG SET's, without "ERR".
  Status set(Arguments pairs, bool may_set_guarded = true);
  // Makes the file hold the present values, and keeps its comments and order. `users` are the
  // rests of its `user` lines.
  Status rewrite(const std::vector<std::string>& users, bool with_defaults = false) const;
  std::string rewritten(std::string_view text, const std::vector<std::string>& users,
                        bool with_defaults = false) const;

 private:
  struct Listener {
    std::set<const Directive*> directives;
    std::function<Status()> apply;
  };

  Status load_file(const std::string& path);
  Status load_line(const ConfigLine& line);
  Status load_directive(const std::string& name, Arguments values, const ConfigLine& line);
  Status include(const std::string& pattern);

  Settings& settings_;
  std::vector<Directive> directives_;
  std::map<std::string_view, const Directive*> by_name_;
  std::map<const Directive*, std::string> defaults_;
  std::vector<Listener> listeners_;
  std::function<void(const std::string&)> on_bad_line_;
  std::string file_;
  std::vector<std::string> without_effect_;
  std::set<const Directive*> given_;
  std::set<const Directive*> given_by_includes_;
  int include_depth_ = 0;
  int included_files_ = 0;
  bool has_included_ = false;  // In the file that is being read.
  bool adds_saves_ = false;
  std::string latest_save_;  // Its origin, unless it was in an included file.
};

}  // namespace cowbell
