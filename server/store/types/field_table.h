#pragma once

// The boxed form of a hash.

#include "server/store/types/counted_string.h"
#include "server/store/types/hash.h"
#include "server/store/types/item_table.h"

namespace cowbell {

// flags (1) | name | value, or its address (8) and size (4) | [expiry time (8)]
//
// A long value has a block of its own, so that a new TTL does not copy it.
class FieldItem {
 public:
  static bool keeps_apart(std::string_view value) { return value.size() >= 512; }
  static size_t size_for(const HashField& field) {
    return 1 + counted_string::size_for(field.name) +
           (keeps_apart(field.value) ? kReferenceBytes : counted_string::size_for(field.value)) +
           (field.expires_at != kNoExpiry ? sizeof field.expires_at : 0);
  }

  // A long value must be in its own block already, which this takes over.
  explicit FieldItem(const HashField& field);

  std::string_view key() const { return counted_string::read(this + 1); }
  std::string_view value() const {
    if (!apart_) return counted_string::read(key().end());
    return {part(), load<uint32_t>(key().end() + sizeof(char*))};
  }
  int64_t expires_at() const {
    if (!timed_) return kNoExpiry;
    return load<int64_t>(apart_ ? key().end() + kReferenceBytes : value().end());
  }
  HashField field() const { return {key(), value(), expires_at()}; }
  size_t size() const { return size_for(field()); }

  // The value's own block, or null.
  char* part() const { return apart_ ? load<char*>(key().end()) : nullptr; }
  void set_part(const void* block) {
    std::memcpy(const_cast<char*>(key().end()), &block, sizeof block);
  }

 private:
  static constexpr size_t kReferenceBytes = sizeof(char*) + sizeof(uint32_t);

  template <typename Field>
  static Field load(const char* from) {
    Field field;
    std::memcpy(&field, from, sizeof field);
    return field;
  }

  bool timed_ : 1;
  bool apart_ : 1;
};

using FieldTable = ItemTable<FieldItem>;

// True if the field is new. Its expiry time may be HashEditor::kKeepExpiry.
bool store_field(FieldTable& fields, HashField field);
// Requires that the field exists.
void set_field_expiry(FieldTable& fields, std::string_view name, int64_t expires_at);

}  // namespace cowbell
