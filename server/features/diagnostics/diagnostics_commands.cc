// SLOWLOG, COMMANDLOG, LATENCY and MONITOR.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/diagnostics/commands.h"
#include "server/features/diagnostics/latency_monitor.h"
#include "server/features/diagnostics/monitors.h"
#include "server/features/diagnostics/slow_log.h"

namespace cowbell {
namespace {

struct DiagnosticsParts {
  SlowLog& slow_log;
  LatencyMonitor& latency;
  Monitors& monitors;
  const CommandTable& commands;
};

// COMMANDLOG names its log last.
SlowLog::Kind to_log_kind(const Call& call) {
  const size_t last = call.size() - 1;
  if (call.name().starts_with("slowlog") || call.is(last, "slow")) return SlowLog::Kind::kSlow;
  if (call.is(last, "large-request")) return SlowLog::Kind::kLargeRequest;
  if (call.is(last, "large-reply")) return SlowLog::Kind::kLargeReply;
  refuse("type should be one of the following: slow, large-request, large-reply");
}

void slowlog_get(Call& call, DiagnosticsParts parts) {
  if (call.name() == "slowlog|get" && call.size() > 3) call.refuse_subcommand_syntax();
  const int64_t wanted =
      call.size() >= 3
          ? to_integer_in(call[2], -1, INT64_MAX, "count should be greater than or equal to -1")
          : 10;
  const auto& records = parts.slow_log.records(to_log_kind(call));
  const size_t count = std::min(size_t(wanted), records.size());
  Reply& reply = call.reply();
  reply.array(count);
  for (size_t i = 0; i < count; ++i) {
    const SlowLog::Record& record = records[i];
    reply.array(6);
    for (const int64_t figure : {record.id, record.unix_seconds, record.amount})
      reply.integer(figure);
    reply.array(record.words.size());
    for (const std::string& word : record.words) reply.bulk(word);
    reply.bulk(record.address);
    reply.bulk(record.client_name);
  }
}

void slowlog_len(Call& call, DiagnosticsParts parts) {
  call.reply().integer(int64_t(parts.slow_log.records(to_log_kind(call)).size()));
}

void slowlog_reset(Call& call, DiagnosticsParts parts) {
  parts.slow_log.clear(to_log_kind(call));
  call.reply().ok();
}

void latency_latest(Call& call, DiagnosticsParts parts) {
  const LatencyMonitor::Histories& histories = parts.latency.histories();
  Reply& reply = call.reply();
  reply.array(histories.size());
  for (const auto& [event, history] : histories) {
    reply.array(4);
    reply.bulk(event);
    reply.integer(history.spikes.back().unix_seconds);
    reply.integer(history.spikes.back().milliseconds);
    reply.integer(history.worst_ms);
  }
}

void latency_history(Call& call, DiagnosticsParts parts) {
  const LatencyMonitor::Histories& histories = parts.latency.histories();
  const auto history = histories.find(call[2]);
  Reply& reply = call.reply();
  if (history == histories.end()) return reply.array(0);
  reply.array(history->second.spikes.size());
  for (const LatencyMonitor::Spike& spike : history->second.spikes) {
    reply.array(2);
    reply.integer(spike.unix_seconds);
    reply.integer(spike.milliseconds);
  }
}

void latency_reset(Call& call, DiagnosticsParts parts) {
  LatencyMonitor::Histories& histories = parts.latency.histories();
  const size_t before = histories.size();
  if (call.size() == 2) histories.clear();
  for (const std::string_view event : call.words().subspan(2)) histories.erase(std::string(event));
  call.reply().integer(int64_t(before - histories.size()));
}

void latency_graph(Call& call, DiagnosticsParts parts) {
  constexpr int64_t kLongestBar = 50;
  const LatencyMonitor::Histories& histories = parts.latency.histories();
  const auto found = histories.find(call[2]);
  if (found == histories.end()) refuse(fmt::format("No samples available for event '{}'", call[2]));
  const LatencyMonitor::History& history = found->second;
  std::string text = fmt::format("{} - all time high {} ms\n", found->first, history.worst_ms);
  for (const LatencyMonitor::Spike& spike : history.spikes) {
    text += fmt::format(
        "{:>7} s ago {:>7} ms {}\n", call.now_ms() / 1000 - spike.unix_seconds, spike.milliseconds,
        std::string(std::max<int64_t>(spike.milliseconds * kLongestBar / history.worst_ms, 1),
                    '#'));
  }
  call.reply().verbatim(text);
}

void latency_doctor(Call& call, DiagnosticsParts parts) {
  const int64_t threshold = call.settings().commands.latency_monitor_threshold;
  std::string text;
  for (const auto& [event, history] : parts.latency.histories()) {
    int64_t sum_ms = 0;
    for (const LatencyMonitor::Spike& spike : history.spikes) sum_ms += spike.milliseconds;
    text += fmt::format(
        "{}: {} latency spikes, on average {} ms, the latest {} s ago. The worst ever took {} "
        "ms.\n",
        event, history.spikes.size(), sum_ms / int64_t(history.spikes.size()),
        call.now_ms() / 1000 - history.spikes.back().unix_seconds, history.worst_ms);
  }
  if (!text.empty()) {
    text +=
        "\nSLOWLOG GET names slow commands. `cowbell report` gives the causes that lie in the "
        "kernel.\n";
  } else if (threshold == 0) {
    text =
        "Latency monitoring is disabled. Enable it with CONFIG SET latency-monitor-threshold "
        "<milliseconds>.\n";
  } else {
    text = fmt::format("No latency spike of {} ms or more has been seen.\n", threshold);
  }
  call.reply().verbatim(text);
}

// Running totals at each power of two where they grow.
void latency_reply_histogram(Reply& reply, const DurationHistogram& durations) {
  const uint64_t total = durations.total();
  reply.map(2);
  reply.bulk("calls");
  reply.integer(int64_t(total));
  reply.bulk("histogram_usec");
  const Reply::Deferred buckets = reply.defer();
  size_t count = 0;
  for (uint64_t bound = 1, before = 0; before < total; bound *= 2) {
    const uint64_t so_far = durations.count_up_to(bound);
    if (so_far == before) continue;
    reply.integer(int64_t(bound));
    reply.integer(int64_t(before = so_far));
    ++count;
  }
  reply.finish(buckets, count, Reply::Aggregate::kMap);
}

void latency_histogram(Call& call, DiagnosticsParts parts) {
  const CommandTable& table = parts.commands;
  std::map<std::string_view, const DurationHistogram*> chosen;
  const auto choose = [&chosen](const KnownCommand& command) {
    if (!command.stats.durations.empty()) chosen.emplace(command.name, &command.stats.durations);
  };
  if (call.size() == 2) std::for_each(table.all().begin(), table.all().end(), choose);
  for (const std::string_view name : call.words().subspan(2)) {
    const KnownCommand* command = table.find_by_name(name);
    if (command == nullptr) continue;
    choose(*command);
    for (const KnownCommand* subcommand : command->subcommands) choose(*subcommand);
  }
  call.reply().map(chosen.size());
  for (const auto& [name, durations] : chosen) {
    call.reply().bulk(name);
    latency_reply_histogram(call.reply(), *durations);
  }
}

void diagnostics_monitor(Call& call, DiagnosticsParts parts) {
  if (call.nested()) refuse("MONITOR isn't allowed for DENY BLOCKING client");
  if (call.client().is_monitor || call.client().kind != Client::Kind::kNormal) return;
  parts.monitors.add(call.client());
  call.reply().ok();
}

constexpr uint32_t kSlowLogFlags = kAdmin | kLoading | kStale;
constexpr uint32_t kLatencyFlags = kSlowLogFlags | kNoScript;

// clang-format off
constexpr FeatureCommand<DiagnosticsParts> kDiagnosticsCommands[] = {
    {"slowlog", nullptr, -2, 0, 0, {}, "Reports on slow commands."},
    {"slowlog|get", slowlog_get, -2, kSlowLogFlags, 0, {}, "Lists the latest slow commands."},
    {"slowlog|len", slowlog_len, 2, kSlowLogFlags, 0, {}, "Counts the entries."},
    {"slowlog|reset", slowlog_reset, 2, kSlowLogFlags, 0, {}, "Forgets the entries."},
    help_row("slowlog|help"),
    {"commandlog", nullptr, -2, 0, 0, {}, "Reports on slow commands, large requests and large replies."},
    {"commandlog|get", slowlog_get, 4, kSlowLogFlags, 0, {}, "Lists the latest entries of a log."},
    {"commandlog|len", slowlog_len, 3, kSlowLogFlags, 0, {}, "Counts the entries of a log."},
    {"commandlog|reset", slowlog_reset, 3, kSlowLogFlags, 0, {}, "Forgets the entries of a log."},
    help_row("commandlog|help"),
    {"latency", nullptr, -2, 0, 0, {}, "Reports on latency."},
    {"latency|doctor", latency_doctor, 2, kLatencyFlags, 0, {}, "Sums up the spikes in words."},
    {"latency|graph", latency_graph, 3, kLatencyFlags, 0, {}, "Draws the spikes of an event."},
    {"latency|histogram", latency_histogram, -2, kLatencyFlags, 0, {}, "Gives the distribution of commands' run times."},
    {"latency|history", latency_history, 3, kLatencyFlags, 0, {}, "Lists the spikes of an event."},
    {"latency|latest", latency_latest, 2, kLatencyFlags, 0, {}, "Gives the latest and the worst spike of each event."},
    {"latency|reset", latency_reset, -2, kLatencyFlags, 0, {}, "Forgets the spikes of some events, or of all."},
    help_row("latency|help"),
    {"monitor", diagnostics_monitor, 1, kLatencyFlags, 0, {}, "Shows each command as it runs."},
};
// clang-format on

}  // namespace

void add_diagnostics_commands(CommandTable& table, SlowLog& slow_log, LatencyMonitor& latency,
                              Monitors& monitors) {
  table.add(kDiagnosticsCommands, {slow_log, latency, monitors, table});
}

}  // namespace cowbell
