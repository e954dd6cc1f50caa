// HOTKEYS.

#include <fmt/core.h>

#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/diagnostics/commands.h"
#include "server/features/diagnostics/hot_keys.h"

namespace cowbell {
namespace {

// Returns the index of the word after them.
size_t hotkeys_read_metrics(const Call& call, HotKeys::Options& options) {
  if (call.size() < 4 || !call.is(2, "metrics")) refuse("METRICS parameter is required");
  const size_t end = 4 + to_integer_in(call[3], 1, 2, "METRICS count must be > 0 and <= 2");
  if (end > call.size()) refuse("METRICS count does not match number of metric types provided");
  for (size_t i = 4; i < end; ++i) {
    if (!call.is(i, "cpu") && !call.is(i, "net")) continue;
    if (std::exchange(call.is(i, "cpu") ? options.by_time : options.by_traffic, true))
      refuse(fmt::format("METRICS {} defined more than once!", to_upper(call[i])));
  }
  if (!options.by_time && !options.by_traffic)
    refuse("METRICS no valid metrics passed. Supported: CPU|NET");
  return end;
}

void hotkeys_start(Call& call, HotKeys& hot_keys) {
  if (hot_keys.active()) refuse("hotkey tracking session already in progress");
  HotKeys::Options options;
  for (size_t i = hotkeys_read_metrics(call, options); i < call.size(); i += 2) {
    if (i + 1 == call.size()) refuse_syntax();
    const std::string_view value = call[i + 1];
    if (call.is(i, "count")) {
      options.count = to_integer_in(value, 1, 64, "COUNT must be between 1 and 64");
    } else if (call.is(i, "duration")) {
      options.seconds = to_integer_in(value, 1, 1000000, "DURATION must be between 1 and 1000000");
    } else if (call.is(i, "sample")) {
      options.sample_ratio = to_integer_in(value, 1, INT32_MAX, "SAMPLE ratio must be positive");
    } else if (call.is(i, "slots")) {
      refuse("SLOTS parameter cannot be used in non-cluster mode");
    } else {
      refuse_syntax();
    }
  }
  hot_keys.start(options);
  call.reply().ok();
}

void hotkeys_stop(Call& call, HotKeys& hot_keys) {
  if (!hot_keys.active()) return call.reply().null();
  hot_keys.stop();
  call.reply().ok();
}

void hotkeys_reset(Call& call, HotKeys& hot_keys) {
  if (hot_keys.active()) refuse("hotkey tracking session in progress, stop tracking first");
  hot_keys.reset();
  call.reply().ok();
}

void hotkeys_get(Call& call, HotKeys& hot_keys) {
  Reply& reply = call.reply();
  if (!hot_keys.session()) return reply.null();
  const HotKeys::Session& session = *hot_keys.session();
  const HotKeys::Options& options = session.options;
  const HotKeys::Moment end = session.end.value_or(hot_keys.now());
  const auto figure = [&](std::string_view name, auto value) {
    reply.bulk(name);
    reply.integer(int64_t(value));
  };
  const auto ranking = [&](std::string_view name, const HeaviestKeys& keys) {
    const std::vector<HeaviestKeys::Sum> top = keys.top(options.count);
    reply.bulk(name);
    reply.array(2 * top.size());
    for (const auto& [key, sum] : top) figure(key, sum);
  };
  reply.array(1);
  reply.map(7 + (options.by_time ? 3 : 0) + (options.by_traffic ? 2 : 0));
  figure("tracking-active", hot_keys.active());
  figure("sample-ratio", options.sample_ratio);
  reply.bulk("selected-slots");
  reply.raw("*1\r\n*2\r\n:0\r\n:16383\r\n");
  figure("all-commands-all-slots-us", session.all_microseconds);
  figure("net-bytes-all-commands-all-slots", session.all_bytes);
  figure("collection-start-time-unix-ms", session.start.unix_ms);
  figure("collection-duration-ms", end.unix_ms - session.start.unix_ms);
  if (options.by_time) {
    figure("total-cpu-time-user-ms", end.user_cpu_ms - session.start.user_cpu_ms);
    figure("total-cpu-time-sys-ms", end.system_cpu_ms - session.start.system_cpu_ms);
  }
  if (options.by_traffic) figure("total-net-bytes", session.sampled_bytes);
  if (options.by_time) ranking("by-cpu-time-us", session.microseconds);
  if (options.by_traffic) ranking("by-net-bytes", session.bytes);
}

}  // namespace

void add_hot_keys_commands(CommandTable& table, HotKeys& hot_keys) {
  constexpr uint32_t kFlags = kAdmin | kNoScript;
  // clang-format off
  static constexpr FeatureCommand<HotKeys&> kCommands[] = {
    {"hotkeys", nullptr, -2, 0, 0, {}, "Finds the keys that take the most time and traffic."},
    {"hotkeys|get", hotkeys_get, 2, kFlags, 0, {}, "Gives the results so far."},
    {"hotkeys|reset", hotkeys_reset, 2, kFlags, 0, {}, "Forgets the results."},
    {"hotkeys|start", hotkeys_start, -2, kFlags, 0, {}, "Starts measuring."},
    {"hotkeys|stop", hotkeys_stop, 2, kFlags, 0, {}, "Stops measuring, and keeps the results."},
    help_row("hotkeys|help"),
  };
  // clang-format on
  table.add(kCommands, hot_keys);
}

}  // namespace cowbell
