#pragma once

// A small hash is a listpack of names and values in turn. Once a field has had a TTL, each value is
// followed by its field's expiry time, and the fields are in order of expiry time, with those that
// have none last. A large hash is a table. Nothing here reads the time: expired fields are still
// fields.

#include <string>
#include <vector>

#include "common/function_ref.h"
#include "server/store/table/bucket.h"
#include "server/store/types/element.h"
#include "server/store/types/value.h"

namespace cowbell {

struct HashField {
  std::string_view name;
  std::string_view value;
  int64_t expires_at = kNoExpiry;  // Unix milliseconds. The field lives through that one.
};

// Valid until the value changes. It writes nothing, so a forked child may use it.
class HashView {
 public:
  struct Found {
    Element value;
    int64_t expires_at;
  };
  // What a visitor is shown lasts only for the call, here and in the other types.
  using Visitor = FunctionRef<void(const HashField&)>;

  explicit HashView(const Value& value) : value_(value) {}

  size_t size() const;
  std::optional<Found> find(std::string_view name) const;
  void for_each(Visitor visit) const;
  // As HashTable::scan. A small hash is visited whole.
  uint64_t scan(uint64_t cursor, Visitor visit) const;
  // One field, each as likely as any other. Requires that there is one.
  void pick(Random& random, Visitor visit) const;

  // How many fields have an expiry time.
  size_t timed_size() const;
  // No later than any field's expiry time, or kNoExpiry if no field has one.
  int64_t earliest_expiry() const;

 private:
  Value value_;
};

// No argument may lie in the value being changed, here and in the other types. An editor leaves an
// emptied value for its caller to delete.
class HashEditor {
 public:
  // As an expiry time for set(): whatever the field had.
  static constexpr int64_t kKeepExpiry = -2;

  explicit HashEditor(ValueCell& cell) : cell_(cell) {}

  HashView view() const { return HashView(cell_.value()); }
  // Fills an empty cell from an untrusted listpack. False if it is malformed or repeats a name,
  // and the cell must then be discarded.
  bool adopt_listpack(std::string_view bytes);
  // Prepares an empty cell for that many fields. It allocates in proportion, so bound the number.
  void reserve(size_t fields);
  // True if the field is new.
  bool set(std::string_view name, std::string_view value, int64_t expires_at = kNoExpiry);
  bool erase(std::string_view name);
  // Requires that the field exists. It does not copy a long value.
  void set_expiry(std::string_view name, int64_t expires_at);
  // Erases up to a few hundred fields whose expiry time is before `now`, and returns their names.
  // Call it until earliest_expiry() is no longer before `now`.
  std::vector<std::string> erase_some_expired(int64_t now);

 private:
  bool set_timed(HashField field);

  ValueCell& cell_;
};

}  // namespace cowbell
