#include "server/features/replication/local_expiry.h"

#include "server/core/change_feed.h"
#include "server/core/client.h"
#include "server/core/status.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

void LocalExpiry::set_active(bool active) {
  changes_.set_listening(*this, active);
  if (!active) keys_.clear();
}

void LocalExpiry::on_key_event(int database, std::string_view key, KeyEvent kind,
                               std::string_view /*event*/, Client* by) {
  if (by == nullptr || kind == KeyEvent::kMiss) return;
  if (by->is_replayed()) {
    if (!keys_.empty()) keys_.erase(KeyName(database, key));
    return;
  }
  const Entry* entry = keyspace_.database(database).table().find(key);
  if (entry != nullptr && entry->timed()) keys_.emplace(database, key);
}

void LocalExpiry::expire_some() {
  constexpr size_t kKeysPerTick = 1000;
  keyspace_.set_hides_expired_keys(false);
  auto key = keys_.lower_bound(next_);
  for (size_t left = std::min(kKeysPerTick, keys_.size()); left > 0; --left) {
    if (key == keys_.end()) key = keys_.begin();
    const Entry* entry = keyspace_.database(key->first).peek(key->second);
    key = entry != nullptr && entry->timed() ? std::next(key) : keys_.erase(key);
  }
  next_ = key != keys_.end() ? *key : KeyName();
  keyspace_.set_hides_expired_keys(role_.is_replica);
}

}  // namespace cowbell
