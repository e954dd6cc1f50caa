// The expiry of hash fields. A hash that loses its last field goes with it.

#include <utility>

#include "server/store/keyspace/database.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/hash.h"

namespace cowbell {

void Database::schedule_field_expiry(const KeyCell& cell) {
  if (cell.exists()) contents_->field_expiries.update(contents_->account, *cell.entry());
}

bool Database::may_expire_fields(const Value& value) const {
  if (value.type != Type::kHash) return false;
  if (keyspace_.replaying() || keyspace_.hides_expired_keys()) return false;
  const int64_t earliest = HashView(value).earliest_expiry();
  return earliest != kNoExpiry && earliest < keyspace_.now_ms();
}

void Database::report_expired_fields(KeyCell& cell, Arguments names) {
  if (names.empty()) return;
  keyspace_.stats().expired_fields += names.size();
  const bool emptied = HashView(cell.value()).size() == 0;
  if (KeyspaceObserver* observer = keyspace_.observer()) {
    observer->on_fields_expired(number_, cell.key(), names, emptied);
  }
  if (emptied) erase(*std::exchange(cell.entry_, nullptr), Freeing::kNow);
}

size_t Database::expire_some_fields_of(KeyCell& cell) {
  const std::vector<std::string> names = HashEditor(cell).erase_some_expired(keyspace_.now_ms());
  report_expired_fields(cell, std::vector<std::string_view>(names.begin(), names.end()));
  return names.size();
}

void Database::expire_fields(KeyCell& cell) {
  while (may_expire_fields(cell.value())) expire_some_fields_of(cell);
}

void Database::expire_fields(KeyCell& cell, Arguments names, size_t stride) {
  if (!may_expire_fields(cell.value())) return;
  HashEditor hash(cell);
  std::vector<std::string_view> expired;
  for (size_t i = 0; i < names.size(); i += stride) {
    const std::optional<HashView::Found> field = hash.view().find(names[i]);
    if (!field || field->expires_at == kNoExpiry || field->expires_at >= keyspace_.now_ms())
      continue;
    hash.erase(names[i]);
    expired.push_back(names[i]);
  }
  report_expired_fields(cell, expired);
}

void Database::expire_some_fields() {
  constexpr size_t kFieldsPerStep = 500;
  size_t expired = 0;
  for (void* item :
       contents_->field_expiries.some_expired(contents_->account, keyspace_.now_ms())) {
    const std::string key(static_cast<Entry*>(item)->key());
    KeyCell cell(*this, key, static_cast<Entry*>(item));
    if (expired < kFieldsPerStep && may_expire_fields(cell.value()))
      expired += expire_some_fields_of(cell);
    schedule_field_expiry(cell);
  }
}

}  // namespace cowbell
