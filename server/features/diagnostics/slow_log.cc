#include "server/features/diagnostics/slow_log.h"

#include <fmt/core.h>

#include "common/clock.h"
#include "server/config/config.h"
#include "server/config/settings.h"
#include "server/core/call_stack.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/hooks.h"
#include "server/features/diagnostics/redaction.h"

namespace cowbell {

SlowLog::SlowLog(const Clock& clock, const Config& config, const CommandSettings& settings,
                 const CallStack& calls, Hooks& hooks)
    : clock_(clock),
      config_(config),
      settings_(settings),
      calls_(calls),
      logs_{{{settings.slowlog_log_slower_than, settings.slowlog_max_len},
             {settings.commandlog_request_larger_than, settings.commandlog_large_request_max_len},
             {settings.commandlog_reply_larger_than, settings.commandlog_large_reply_max_len}}} {
  hooks.slow_command.add(
      [this](const KnownCommand& command, Arguments words, int64_t microseconds) {
        if (!command.has(kSkipSlowlog)) consider(Kind::kSlow, command, words, microseconds);
      });
  hooks.large_command.add([this](const KnownCommand& command, Arguments words, size_t reply_bytes) {
    consider(Kind::kLargeRequest, command, words, int64_t(command_bytes(words)));
    consider(Kind::kLargeReply, command, words, int64_t(reply_bytes));
  });
}

void SlowLog::consider(Kind kind, const KnownCommand& command, Arguments words, int64_t amount) {
  Log& log = logs_[size_t(kind)];
  if (log.threshold < 0 || amount < log.threshold) return;
  const auto most_words = size_t(settings_.slowlog_entry_max_argc);
  const auto longest = size_t(settings_.slowlog_entry_max_string_len);
  Record& record =
      log.records.emplace_front(Record{log.next_id++, clock_.unix_ms() / 1000, amount});
  const size_t kept = words.size() > most_words ? most_words - 1 : words.size();
  for (const std::string_view word : redacted(config_, command, words.first(kept))) {
    std::string& shown = record.words.emplace_back(word.substr(0, longest));
    if (word.size() > longest) shown += fmt::format("... ({} more bytes)", word.size() - longest);
  }
  if (kept < words.size())
    record.words.push_back(fmt::format("... ({} more arguments)", words.size() - kept));
  if (const Client* client = calls_.client; client != nullptr && client->link != nullptr) {
    record.address = client->link->facts().address;
    record.client_name = client->name;
  }
  while (log.records.size() > size_t(log.most_records)) log.records.pop_back();
}

}  // namespace cowbell
