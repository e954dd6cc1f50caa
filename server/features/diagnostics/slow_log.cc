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
    : clock_(clock), config_(config), settings_(settings), calls_(calls) {
  hooks.slow_command.add([this](const KnownCommand& command, Arguments words,
                                int64_t microseconds) { consider(command, words, microseconds); });
}

void SlowLog::consider(const KnownCommand& command, Arguments words, int64_t microseconds) {
  constexpr size_t kMostWords = 32;
  constexpr size_t kLongestWord = 128;
  if (settings_.slowlog_log_slower_than < 0 || microseconds < settings_.slowlog_log_slower_than ||
      command.has(kSkipSlowlog)) {
    return;
  }
  Record& record =
      records_.emplace_front(Record{next_id_++, clock_.unix_ms() / 1000, microseconds});
  const size_t kept = words.size() > kMostWords ? kMostWords - 1 : words.size();
  for (const std::string_view word : redacted(config_, command, words.first(kept))) {
    std::string& shown = record.words.emplace_back(word.substr(0, kLongestWord));
    if (word.size() > kLongestWord)
      shown += fmt::format("... ({} more bytes)", word.size() - kLongestWord);
  }
  if (kept < words.size())
    record.words.push_back(fmt::format("... ({} more arguments)", words.size() - kept));
  if (const Client* client = calls_.client; client != nullptr && client->link != nullptr) {
    record.address = client->link->facts().address;
    record.client_name = client->name;
  }
  while (records_.size() > size_t(settings_.slowlog_max_len)) records_.pop_back();
}

}  // namespace cowbell
