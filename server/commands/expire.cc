#include <fmt/core.h>

#include <algorithm>

#include "server/commands/support/expiry_options.h"
#include "server/core/command.h"

namespace cowbell {
namespace {

struct ExpireConditions {
  bool if_none = false;
  bool if_any = false;
  bool if_later = false;
  bool if_earlier = false;

  explicit ExpireConditions(const Call& call) {
    for (size_t i = 3; i < call.size(); ++i) {
      if (call.is(i, "nx")) {
        if_none = true;
      } else if (call.is(i, "xx")) {
        if_any = true;
      } else if (call.is(i, "gt")) {
        if_later = true;
      } else if (call.is(i, "lt")) {
        if_earlier = true;
      } else {
        refuse(fmt::format("Unsupported option {}", call[i].substr(0, call[i].find('\0'))));
      }
    }
    if (if_none && (if_any || if_later || if_earlier)) {
      refuse("NX and XX, GT or LT options at the same time are not compatible");
    }
    if (if_later && if_earlier) refuse("GT and LT options at the same time are not compatible");
  }

  // No expiry time is later than any.
  bool allow(const Entry& entry, int64_t expiry) const {
    if (!entry.timed()) return !if_any && !if_later;
    return !if_none && (!if_later || expiry > entry.expires_at()) &&
           (!if_earlier || expiry < entry.expires_at());
  }
};

template <const ExpiryForm& kForm>
void key_expire(Call& call) {
  const ExpireConditions conditions(call);
  const int64_t expiry = to_key_expiry(call, call[2], kForm, INT64_MIN);
  Entry* entry = call.database().find(call[1]);
  if (entry == nullptr || !conditions.allow(*entry, expiry)) return call.reply().integer(0);
  apply_key_expiry(call, call[1], *entry, expiry);
  call.reply().integer(1);
}

template <const ExpiryForm& kForm>
void key_ttl(Call& call) {
  const Entry* entry = call.peek(call[1]);
  if (entry == nullptr || !entry->timed()) return call.reply().integer(entry == nullptr ? -2 : -1);
  const uint64_t left =
      std::max<int64_t>(entry->expires_at() - (kForm.relative ? call.now_ms() : 0), 0);
  call.reply().integer(int64_t((left + kForm.unit_ms / 2) / kForm.unit_ms));
}

void key_persist(Call& call) {
  Entry* entry = call.database().find(call[1]);
  call.reply().integer(entry != nullptr && remove_key_expiry(call, call[1], *entry) ? 1 : 0);
}

}  // namespace

CommandFamily expire_commands() {
  constexpr KeySpec kReads = key_at(1, kKeyRO | kKeyAccess);
  constexpr KeySpec kUpdates = key_at(1, kKeyRW | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"expire", key_expire<kInSeconds>, -3, kWrite | kFast, kAclKeyspace, {kUpdates}, "Has a key expire in some seconds."},
    {"expireat", key_expire<kAtSecond>, -3, kWrite | kFast, kAclKeyspace, {kUpdates}, "Has a key expire at a Unix second."},
    {"expiretime", key_ttl<kAtSecond>, 2, kReadOnly | kFast, kAclKeyspace, {kReads}, "Gives a key's expiry time in Unix seconds."},
    {"persist", key_persist, 2, kWrite | kFast, kAclKeyspace, {kUpdates}, "Removes a key's expiry time."},
    {"pexpire", key_expire<kInMilliseconds>, -3, kWrite | kFast, kAclKeyspace, {kUpdates}, "Has a key expire in some milliseconds."},
    {"pexpireat", key_expire<kAtMillisecond>, -3, kWrite | kFast, kAclKeyspace, {kUpdates}, "Has a key expire at a Unix millisecond."},
    {"pexpiretime", key_ttl<kAtMillisecond>, 2, kReadOnly | kFast, kAclKeyspace, {kReads}, "Gives a key's expiry time in Unix milliseconds."},
    {"pttl", key_ttl<kInMilliseconds>, 2, kReadOnly | kFast, kAclKeyspace, {kReads}, "Gives the milliseconds that a key has left."},
    {"ttl", key_ttl<kInSeconds>, 2, kReadOnly | kFast, kAclKeyspace, {kReads}, "Gives the seconds that a key has left."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
