#include "server/store/keyspace/database.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

// Whether a block can hold an entry of a new size without waste and without a copy-on-write fault.
bool can_rewrite(const Heap& heap, const Entry& entry, size_t size) {
  return rounded_size(size) == rounded_size(entry.size()) && !heap.is_shared(&entry);
}

// The entry that holds the value, if it should be left where it is and become a body.
Entry* body_worth_keeping(const Heap& heap, Entry& entry) {
  // A shorter value costs little more to copy than the entry that would point at it.
  constexpr size_t kShortestBody = 192;
  Entry* holder = entry.body() != nullptr ? entry.body() : &entry;
  return holder->payload().size() >= kShortestBody && heap.is_shared(holder) ? holder : nullptr;
}

int64_t expiry_or_zero(int64_t expires_at) { return expires_at == kNoExpiry ? 0 : expires_at; }

}  // namespace

Database::Database(Keyspace& keyspace, int number)
    : keyspace_(keyspace),
      number_(number),
      contents_(std::make_unique<Contents>(keyspace.context())) {}

Database::~Database() { keyspace_.lazy_free().discard(std::move(contents_), Freeing::kNow); }

int64_t Database::average_ttl_ms() const {
  if (timed_size() == 0) return 0;
  const auto mean_expiry = static_cast<int64_t>(contents_->expiry_sum / timed_size());
  return std::max<int64_t>(mean_expiry - keyspace_.now_ms(), 0);
}

Entry* Database::peek(uint64_t hash, std::string_view key) {
  Entry* entry = table().find(hash, key);
  if (AccessLog& log = keyspace_.access_log(); log.covers(hash)) [[unlikely]] {
    const KeyspaceStats& stats = keyspace_.stats();
    log.add({hash, stats.hits + stats.misses, number_,
             entry != nullptr && !keyspace_.is_expired(*entry)});
  }
  if (entry == nullptr || !keyspace_.is_expired(*entry)) return entry;
  if (!keyspace_.hides_expired_keys()) expire(*entry, false);
  return nullptr;
}

void Database::note_change(std::string_view key) const {
  if (Entry* entry = table().find(key))
    keyspace_.stamps().set(*entry, keyspace_.access().after_change());
}

Entry* Database::find(uint64_t hash, std::string_view key) {
  Entry* entry = peek(hash, key);
  if (entry == nullptr) return nullptr;
  const AccessStamp before = keyspace_.stamps().of(*entry);
  const AccessStamp after = keyspace_.access().after_use(before, entry->timed());
  // Leaving the cache line clean saves its write-back.
  if (after != before) keyspace_.stamps().set(*entry, after);
  return entry;
}

Entry* Database::random_entry() {
  int hidden_tries = 100;
  while (auto* entry = static_cast<Entry*>(table().pick(keyspace_.context().random))) {
    if (!keyspace_.is_expired(*entry)) return entry;
    if (!keyspace_.hides_expired_keys()) {
      expire(*entry, false);
    } else if (--hidden_tries == 0) {
      return entry;
    }
  }
  return nullptr;
}

Entry* Database::put(uint64_t hash, Entry* old, std::string_view key, const Value& value,
                     int64_t expires_at) {
  if (old == nullptr && keyspace_.hides_expired_keys()) {
    if (Entry* hidden = table().find(hash, key)) expire(*hidden, false);
  }
  const int64_t old_expiry = old != nullptr ? old->expires_at() : kNoExpiry;
  if (expires_at == kKeepExpiry) expires_at = old_expiry;
  const std::string_view payload = Entry::payload_of(value);
  const size_t size = Entry::size_for(key.size(), payload.size(), expires_at != kNoExpiry);
  AccessTracker& tracker = keyspace_.access();
  const AccessStamp access = old != nullptr
                                 ? tracker.after_use(keyspace_.stamps().of(*old), old->timed())
                                 : tracker.admit(number_, hash);
  Boxed* replaced = old != nullptr ? old->boxed() : nullptr;
  Entry* old_body = old != nullptr ? old->body() : nullptr;
  const bool concerns_hash =
      value.type == Type::kHash || (old != nullptr && old->type() == Type::kHash);

  const bool in_place = old != nullptr && can_rewrite(keyspace_.heap(), *old, size);
  void* block = in_place ? old : contents_->account.allocate(size);
  auto* entry =
      new (block) Entry(key, value.type, value.encoding, payload.size(), expires_at, access);
  if (in_place) keyspace_.stamps().set(*entry, access);
  std::copy(payload.begin(), payload.end(), entry->writable_payload());
  relink(hash, old, old_expiry, entry);
  if (old != nullptr && !in_place) contents_->account.free(old);
  if (old_body != nullptr) contents_->account.free(old_body);
  if (concerns_hash) contents_->field_expiries.update(contents_->account, *entry);

  if (value.boxed != replaced) {
    if (value.boxed != nullptr) value.boxed->account().attach_to(&contents_->account);
    if (replaced != nullptr) {
      keyspace_.lazy_free().discard(replaced,
                                    Freeing{keyspace_.settings().lazyfree_lazy_server_del});
    }
  }
  if (old == nullptr && keyspace_.observer() != nullptr)
    keyspace_.observer()->on_created(number_, key);
  return entry;
}

void Database::relink(uint64_t hash, const Entry* old, int64_t old_expiry, Entry* entry) {
  Contents& contents = *contents_;
  const int64_t expires_at = entry->expires_at();
  contents.expiry_sum += expiry_or_zero(expires_at) - expiry_or_zero(old_expiry);
  if (old == nullptr) return contents.table.insert(contents.account, hash, entry, expires_at);
  if (old == entry && old_expiry == expires_at) return;
  contents.table.replace(contents.account, hash, old, entry, expires_at);
  if (old != entry && old->type() == Type::kHash) {
    contents.field_expiries.follow(contents.account, old, *entry);
  }
}

Entry* Database::reshape(uint64_t hash, Entry& entry, size_t offset, size_t removed, size_t added,
                         int64_t expires_at) {
  const std::string_view key = entry.key();
  Entry* const body = entry.body();
  const Entry& holder = body != nullptr ? *body : entry;
  const std::string_view payload = holder.payload();
  const std::string_view kept_tail = payload.substr(offset + removed);
  const size_t payload_size = payload.size() - removed + added;
  const size_t size = Entry::size_for(key.size(), payload_size, expires_at != kNoExpiry);
  const int64_t old_expiry = entry.expires_at();

  const bool in_place =
      body == nullptr && can_rewrite(keyspace_.heap(), entry, size) &&
      Entry::is_wide(key.size(), payload_size) == Entry::is_wide(key.size(), payload.size());
  if (in_place && added != removed) {
    std::memmove(entry.writable_payload() + offset + added, kept_tail.data(), kept_tail.size());
  }
  auto* reshaped = new (in_place ? &entry : contents_->account.allocate(size)) Entry(
      key, entry.type(), holder.encoding(), payload_size, expires_at, keyspace_.stamps().of(entry));
  if (!in_place) {
    std::memcpy(reshaped->writable_payload(), payload.data(), offset);
    std::memcpy(reshaped->writable_payload() + offset + added, kept_tail.data(), kept_tail.size());
  }
  relink(hash, &entry, old_expiry, reshaped);
  if (!in_place) contents_->account.free(&entry);
  if (body != nullptr) contents_->account.free(body);
  return reshaped;
}

Entry* Database::set_expiry(Entry& entry, int64_t expires_at) {
  const uint64_t hash = table().hash(entry.key());
  const Entry* body = body_worth_keeping(keyspace_.heap(), entry);
  if (body == nullptr) return reshape(hash, entry, 0, 0, 0, expires_at);

  const int64_t old_expiry = entry.expires_at();
  const size_t size = Entry::size_for(entry.key().size(), sizeof(void*), expires_at != kNoExpiry);
  const bool in_place = &entry != body && can_rewrite(keyspace_.heap(), entry, size);
  auto* head = new (in_place ? &entry : contents_->account.allocate(size))
      Entry(entry.key(), entry.type(), Encoding::kElsewhere, sizeof(void*), expires_at,
            keyspace_.stamps().of(entry));
  head->point_at(body);
  relink(hash, &entry, old_expiry, head);
  if (!in_place && &entry != body) contents_->account.free(&entry);
  return head;
}

void Database::unlink(Entry& entry, const Entry* kept) {
  Contents& contents = *contents_;
  contents.expiry_sum -= expiry_or_zero(entry.expires_at());
  if (entry.type() == Type::kHash) contents.field_expiries.forget(contents.account, entry);
  contents.table.erase(contents.account, table().hash(entry.key()), &entry);
  for (Entry* block : {entry.body(), &entry}) {
    if (block != nullptr && block != kept) contents.account.free(block);
  }
}

Entry* Database::put_anew(std::string_view key, const Value& value, int64_t expires_at) {
  if (Entry* old = peek(key)) erase(*old, Freeing{keyspace_.settings().lazyfree_lazy_server_del});
  return put(key, value, expires_at);
}

void Database::move_to(Entry& entry, Database& target, std::string_view key) {
  const Entry* body = body_worth_keeping(keyspace_.heap(), entry);
  Value value = entry.value();
  if (body != nullptr) {
    value = {
        entry.type(), Encoding::kElsewhere, {reinterpret_cast<const char*>(&body), sizeof(void*)}};
    contents_->account.disown(body);
    target.contents_->account.adopt(body);
  }
  target.put_anew(key, value, entry.expires_at())->set_access(keyspace_.stamps().of(entry));
  unlink(entry, body);
}

void Database::erase(Entry& entry, Freeing freeing) {
  Boxed* boxed = entry.boxed();
  unlink(entry);
  if (boxed != nullptr) keyspace_.lazy_free().discard(boxed, freeing);
}

void Database::clear(Freeing freeing) {
  keyspace_.lazy_free().discard(
      std::exchange(contents_, std::make_unique<Contents>(keyspace_.context())), freeing);
}

[[gnu::noinline]] void Database::expire(Entry& entry, bool by_sweep) {
  KeyspaceStats& stats = keyspace_.stats();
  stats.expiry_lag_ms += keyspace_.now_ms() - entry.expires_at();
  const Freeing freeing{keyspace_.settings().lazyfree_lazy_expire};
  if (KeyspaceObserver* observer = keyspace_.observer()) {
    observer->on_dropped(number_, entry.key(), KeyspaceObserver::Reason::kExpired, freeing);
  }
  erase(entry, freeing);
  // Last, so that the call above is no tail call: the agent names an expiry by this frame.
  ++(by_sweep ? stats.expired_by_sweep : stats.expired_on_access);
}

size_t Database::expire_some() {
  std::vector<void*> expired;
  contents_->table.sweep(contents_->account, keyspace_.now_ms(), expired);
  for (void* item : expired) expire(*static_cast<Entry*>(item), true);
  return expired.size();
}

uint64_t Database::compact(uint64_t cursor, FunctionRef<void(const Entry&)> on_boxed) {
  Heap& heap = keyspace_.heap();
  Contents& contents = *contents_;
  // Odd cursors are those of the index of field expiries, which comes second.
  if (cursor % 2 == 1) {
    cursor = contents.field_expiries.compact(contents.account, cursor / 2);
    return cursor == 0 ? 0 : 2 * cursor + 1;
  }
  cursor = contents.table.compact(contents.account, cursor / 2, [&](void* item) {
    auto* entry = static_cast<Entry*>(heap.move_if_needed(item));
    if (entry != item && entry->type() == Type::kHash) {
      contents.field_expiries.follow(contents.account, static_cast<Entry*>(item), *entry);
    }
    void* part = entry->boxed() != nullptr ? static_cast<void*>(entry->boxed()) : entry->body();
    if (part != nullptr && heap.should_move(part)) entry->point_at(heap.move_if_needed(part));
    if (entry->boxed() != nullptr) on_boxed(*entry);
    return entry;
  });
  return cursor == 0 ? 1 : 2 * cursor;
}

KeyCell::KeyCell(Database& database, std::string_view key, Type type)
    : ValueCell(database.keyspace_.context()),
      database_(database),
      key_(key),
      hash_(database.table().hash(key)),
      entry_(database.find(hash_, key)),
      type_(type) {}

KeyCell::KeyCell(Database& database, std::string_view key, Entry* entry)
    : ValueCell(database.keyspace_.context()),
      database_(database),
      key_(key),
      hash_(database.table().hash(key)),
      entry_(entry),
      type_(entry != nullptr ? entry->type() : Type::kString) {}

void KeyCell::assign(const Value& value) {
  Value stored = value;
  std::string copy;
  std::optional<AccessStamp> access;  // Opening was the use; this is not a second one.
  if (exists()) {
    access = database_.keyspace_.stamps().of(*entry_);
    const std::string_view own = entry_->payload();
    if (own.begin() <= value.bytes.data() && value.bytes.data() < own.end()) {
      stored.bytes = copy = value.bytes;
    }
  }
  entry_ = database_.put(hash_, entry_, key_, stored, Database::kKeepExpiry);
  if (access) entry_->set_access(*access);
}

char* KeyCell::splice(size_t offset, size_t removed, size_t added) {
  if (!exists()) assign(value());
  entry_ = database_.reshape(hash_, *entry_, offset, removed, added, entry_->expires_at());
  return entry_->writable_payload();
}

Boxed* KeyCell::writable_boxed() {
  Boxed* boxed = exists() ? entry_->boxed() : nullptr;
  Heap& heap = context().heap;
  if (boxed == nullptr || !heap.is_shared(boxed)) return boxed;
  const size_t bytes = heap.usable_size(boxed);
  const void* moved = std::memcpy(heap.allocate(bytes), static_cast<void*>(boxed), bytes);
  heap.free(boxed);
  std::memcpy(splice(0, 0, 0), &moved, sizeof moved);
  return entry_->boxed();
}

}  // namespace cowbell
