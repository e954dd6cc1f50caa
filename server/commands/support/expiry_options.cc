#include "server/commands/support/expiry_options.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/numbers.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

int64_t to_key_expiry(const Call& call, std::string_view word, ExpiryForm form, int64_t least) {
  int64_t expiry = to_integer(word);
  if (expiry < least || __builtin_mul_overflow(expiry, form.unit_ms, &expiry) ||
      __builtin_add_overflow(expiry, form.relative ? call.now_ms() : 0, &expiry)) {
    refuse(fmt::format("invalid expire time in '{}' command", call.name()));
  }
  return expiry;
}

void apply_key_expiry(Call& call, std::string_view key, Entry& entry, int64_t expiry) {
  if (expiry <= call.now_ms() && !call.keyspace().replaying()) {
    const bool lazily = call.keyspace().settings().lazyfree_lazy_expire;
    call.database().erase(entry, Freeing{lazily});
    call.changed(key, KeyEvent::kGeneric, "del");
    return call.log_as({lazily ? "UNLINK" : "DEL", key});
  }
  call.database().set_expiry(entry, std::max<int64_t>(expiry, 0));
  call.changed(key, KeyEvent::kGeneric, "expire");
  call.log_as({"PEXPIREAT", key, NumberText(expiry)});
}

bool remove_key_expiry(Call& call, std::string_view key, Entry& entry) {
  if (!entry.timed()) return false;
  call.database().set_expiry(entry, kNoExpiry);
  call.changed(key, KeyEvent::kGeneric, "persist");
  call.log_as({"PERSIST", key});
  return true;
}

}  // namespace cowbell
