#include "server/features/persistence/ledger.h"

#include <fmt/core.h>

#include <sstream>

namespace cowbell {
namespace {

constexpr std::string_view kLedgerHeading = "cowbell-ledger 1\n";

}  // namespace

Ledger Ledger::parse(std::string_view text) {
  if (!text.starts_with(kLedgerHeading)) return {};
  std::istringstream words(std::string(text.substr(kLedgerHeading.size())));
  Ledger ledger;
  for (std::string word; words >> word;) {
    if (word == "snapshot") {
      Snapshot& snapshot = ledger.snapshots.emplace_back();
      words >> snapshot.stamp.size >> snapshot.stamp.modified_ns >> snapshot.older_aof.hash >>
          snapshot.older_aof.bytes;
    } else if (word == "follows") {
      words >> ledger.followed_id;
    } else if (word == "turned-on" || word == "turned-off") {
      ledger.aof = word == "turned-on" ? Aof::kTurnedOn : Aof::kTurnedOff;
    } else {
      return {};
    }
    if (!words) return {};
  }
  return ledger;
}

std::string Ledger::text() const {
  std::string lines;
  if (aof != Aof::kConfigured) lines += aof == Aof::kTurnedOn ? "turned-on\n" : "turned-off\n";
  for (const auto& [stamp, older_aof] : snapshots) {
    lines += fmt::format("snapshot {} {} {} {}\n", stamp.size, stamp.modified_ns, older_aof.hash,
                         older_aof.bytes);
  }
  if (!followed_id.empty()) lines += fmt::format("follows {}\n", followed_id);
  return lines.empty() ? lines : std::string(kLedgerHeading) + lines;
}

}  // namespace cowbell
