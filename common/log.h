#pragma once

// A thin front for spdlog, whose headers are too heavy to include everywhere. A forked child must
// not log: another thread may have held the logger's lock at the fork.

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "common/result.h"

namespace cowbell::log {

enum class Level { kDebug, kVerbose, kNotice, kWarning, kNothing };

void set_level(Level level);
// An empty path means standard output. The file is opened for each line, so rotation needs no
// signal.
Status set_file(const std::string& path);
// Before any thread is started.
void copy_to_syslog(const std::string& ident, int facility);
// Control characters are escaped, so text from a client cannot forge a line. It never waits for a
// reader: lines for a pipe, a terminal or syslog are queued, up to a megabyte.
void write(Level level, std::string_view message);
// Gives queued lines a second to go out. exit() does this, but _Exit() and daemon() do not.
void flush();

template <typename... Values>
void verbose(fmt::format_string<Values...> format, Values&&... values) {
  write(Level::kVerbose, fmt::vformat(format, fmt::make_format_args(values...)));
}

template <typename... Values>
void notice(fmt::format_string<Values...> format, Values&&... values) {
  write(Level::kNotice, fmt::vformat(format, fmt::make_format_args(values...)));
}

template <typename... Values>
void warning(fmt::format_string<Values...> format, Values&&... values) {
  write(Level::kWarning, fmt::vformat(format, fmt::make_format_args(values...)));
}

}  // namespace cowbell::log
