#pragma once

// A small hash is a listpack of names and values in turn. Once a field has had a TTL, each value is
// followed by its field's deadline, and the fields are in order of deadline, with those that have
// none last. A large hash is a table. Nothing here reads the time: due fields are still fields.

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
  int64_t deadline = kNoDeadline;  // Unix milliseconds. The field lives through that one.
};

// Valid until the value changes. It writes nothing, so a forked child may use it.
class HashView {
 public:
  struct Found {
    Element value;
    int64_t deadline;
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

  // How many fields have a deadline.
  size_t timed_size() const;
  // No later than any field's deadline, or kNoDeadline if no field has one.
  int64_t earliest_deadline() const;

 private:
  Value value_;
};

// No argument may lie in the value being changed, here and in the other types. An editor leaves an
// emptied value for its caller to delete.
class HashEditor {
 public:
  // As a deadline for set(): whatever the field had.
  static constexpr int64_t kKeepDeadline = -2;

  explicit HashEditor(ValueCell& cell) : cell_(cell) {}

  HashView view() const { return HashView(cell_.value()); }
  // Fills an empty cell from an untrusted listpack. False if it is malformed or repeats a name,
  // and the cell must then be discarded.
  bool adopt_listpack(std::string_view bytes);
  // Prepares an empty cell for that many fields. It allocates in proportion, so bound the number.
  void reserve(size_t fields);
  // True if the field is new.
  bool set(std::string_view name, std::string_view value, int64_t deadline = kNoDeadline);
  bool erase(std::string_view name);
  // Requires that the field exists. It does not copy a long value.
  void set_deadline(std::string_view name, int64_t deadline);
  // Erases up to a few hundred fields whose deadline is before `now`, and returns their names.
  // Call it until earliest_deadline() is no longer before `now`.
  std::vector<std::string> erase_some_due(int64_t now);

 private:
  bool set_timed(HashField field);

  ValueCell& cell_;
};

}  // namespace cowbell
