#pragma once

#include <memory>

#include "common/text.h"
#include "server/store/keyspace/entry.h"
#include "server/store/keyspace/field_expiry_index.h"
#include "server/store/table/hash_table.h"

namespace cowbell {

class KeyCell;
class Keyspace;

// Whether a large value is freed on the background thread.
enum class Freeing : bool { kNow, kLazily };

// A database's keys, apart from its number, so that they can be swapped or discarded whole.
struct Contents {
  explicit Contents(const ValueContext& context)
      : account(context.heap),
        table(context.new_table_seed()),
        field_expiries(context.new_table_seed()) {}

  HeapAccount account;
  TableOf<Entry> table;
  FieldExpiryIndex field_expiries;
  __int128_t expiry_sum = 0;
};

// One numbered database. An Entry is valid until its key next changes or expires.
class Database {
 public:
  // As an expiry time for put(): whatever the key had.
  static constexpr int64_t kKeepExpiry = -2;

  Database(Keyspace& keyspace, int number);
  ~Database();

  int number() const { return number_; }
  size_t size() const { return table().size(); }
  size_t timed_size() const { return table().timed_size(); }
  // The table's items are Entry objects, expired ones included. A forked child may read it.
  const TableOf<Entry>& table() const { return contents_->table; }
  int64_t average_ttl_ms() const;

  // Both delete a key that is expired and then miss it. Only find() counts as a use for eviction.
  Entry* find(std::string_view key) { return find(table().hash(key), key); }
  Entry* find(uint64_t hash, std::string_view key);
  Entry* peek(std::string_view key) { return peek(table().hash(key), key); }
  Entry* peek(uint64_t hash, std::string_view key);
  // Under LRM only this counts as a use.
  void note_change(std::string_view key) const;
  // Null if there is no key. Where expired keys are hidden and nearly all are expired, it may give
  // one.
  Entry* random_entry();

  // Creates or overwrites, and takes a boxed value over. Neither the key nor the value's bytes may
  // lie in the entry being overwritten. An expiry time is not negative, here and below.
  Entry* put(std::string_view key, const Value& value, int64_t expires_at = kNoExpiry) {
    const uint64_t hash = table().hash(key);
    return put(hash, peek(hash, key), key, value, expires_at);
  }
  // The same, where `old` is what a look-up of the key has just given.
  Entry* put(uint64_t hash, Entry* old, std::string_view key, const Value& value,
             int64_t expires_at);
  // As put(), but a key of that name is deleted first, so that this one counts as new.
  Entry* put_anew(std::string_view key, const Value& value, int64_t expires_at);
  Entry* set_expiry(Entry& entry, int64_t expires_at);
  // Moves a key with its expiry time and history. Overwrites `key` in `target`, which may be this
  // database if the names differ.
  void move_to(Entry& entry, Database& target, std::string_view key);
  void erase(Entry& entry, Freeing freeing);
  void clear(Freeing freeing);
  void swap_contents(Database& other) { contents_.swap(other.contents_); }
  // For an empty database that is about to be loaded; see HashTable::reserve.
  void reserve(size_t keys) { contents_->table.reserve(contents_->account, keys); }

  // Deletes a segment's worth of expired keys, or looks for some. Returns how many went.
  size_t expire_some();
  // One step of a heap compaction; see HashTable::compact. Reports each key with a boxed value.
  uint64_t compact(uint64_t cursor, FunctionRef<void(const Entry&)> on_boxed);

  const FieldExpiryIndex& field_expiries() const { return contents_->field_expiries; }
  // Call after giving a field an expiry time. put() does so by itself.
  void schedule_field_expiry(const KeyCell& cell);
  // False if the value surely has no expired field, or none may be deleted now.
  bool may_expire_fields(const Value& value) const;
  // Deletes a hash's expired fields: all, or those among every `stride`th name. The key may go too.
  void expire_fields(KeyCell& cell);
  void expire_fields(KeyCell& cell, Arguments names, size_t stride);
  // Deletes a few hundred expired fields of any hashes, or looks for some.
  void expire_some_fields();

 private:
  friend class KeyCell;

  size_t expire_some_fields_of(KeyCell& cell);
  void report_expired_fields(KeyCell& cell, Arguments names);

  Entry* reshape(uint64_t hash, Entry& entry, size_t offset, size_t removed, size_t added,
                 int64_t expires_at);
  // It frees nothing.
  void relink(uint64_t hash, const Entry* old, int64_t old_expiry, Entry* entry);
  // Frees the entry and its body, but not the one that is `kept`.
  void unlink(Entry& entry, const Entry* kept = nullptr);
  void expire(Entry& entry, bool by_sweep);

  Keyspace& keyspace_;
  int number_;
  std::unique_ptr<Contents> contents_;
};

// A key opened for change. A missing key reads as the empty value of its type, and the first
// change creates it. Opening counts as a use. Two cells must not be open on one key.
class KeyCell final : public ValueCell {
 public:
  KeyCell(Database& database, std::string_view key, Type type);
  // For what a look-up of the key has just given. It is not another use.
  KeyCell(Database& database, std::string_view key, Entry* entry);

  std::string_view key() const { return key_; }
  bool exists() const { return entry_ != nullptr; }
  Entry* entry() const { return entry_; }

  Value value() const override { return exists() ? entry_->value() : Value{type_}; }
  void assign(const Value& value) override;
  char* splice(size_t offset, size_t removed, size_t added) override;
  Boxed* writable_boxed() override;

 private:
  friend class Database;

  Database& database_;
  std::string_view key_;
  uint64_t hash_;
  Entry* entry_;
  Type type_;
};

}  // namespace cowbell
