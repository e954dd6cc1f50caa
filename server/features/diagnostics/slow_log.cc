#include "server/features/diagnostics/slow_log.h"

#include <fmt/core.h>

#include "common/clock.h"
#include "server/config/settings.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/dispatcher.h"
#include "server/features/diagnostics/redaction.h"

namespace cowbell {

SlowLog::SlowLog(Services& services) : services_(services) {}

void SlowLog::consider(const KnownCommand& command, Arguments words, int64_t microseconds) {
  constexpr size_t kMostWords = 32;
  constexpr size_t kLongestWord = 128;
  const CommandSettings& settings = services_.settings.commands;
  if (settings.slowlog_log_slower_than < 0 || microseconds < settings.slowlog_log_slower_than ||
      command.has(kSkipSlowlog)) {
    return;
  }
  Record& record =
      records_.emplace_front(Record{next_id_++, services_.clock.unix_ms() / 1000, microseconds});
  const size_t kept = words.size() > kMostWords ? kMostWords - 1 : words.size();
  for (const std::string_view word : redacted(services_.config, command, words.first(kept))) {
    std::string& shown = record.words.emplace_back(word.substr(0, kLongestWord));
    if (word.size() > kLongestWord)
      shown += fmt::format("... ({} more bytes)", word.size() - kLongestWord);
  }
  if (kept < words.size())
    record.words.push_back(fmt::format("... ({} more arguments)", words.size() - kept));
  if (const Client* client = services_.dispatcher.running_client();
      client != nullptr && client->link != nullptr) {
    record.address = client->link->facts().address;
    record.client_name = client->name;
  }
  while (records_.size() > size_t(settings.slowlog_max_len)) records_.pop_back();
}

}  // namespace cowbell
