#pragma once

// A small set is an intset if its members are all integers, and otherwise a listpack. A large one
// is a table.

#include "common/function_ref.h"
#include "server/store/types/element.h"
#include "server/store/types/value.h"

namespace cowbell {

// Valid until the value changes. It writes nothing, so a forked child may use it.
class SetView {
 public:
  using Visitor = FunctionRef<void(std::string_view)>;

  explicit SetView(const Value& value) : value_(value) {}

  size_t size() const;
  bool contains(std::string_view member) const;
  void for_each(Visitor visit) const;
  // As HashTable::scan. A small set is visited whole.
  uint64_t scan(uint64_t cursor, Visitor visit) const;
  // One member, each as likely as any other. Requires that there is one.
  void pick(Random& random, Visitor visit) const;

 private:
  Value value_;
};

class SetEditor {
 public:
  explicit SetEditor(ValueCell& cell) : cell_(cell) {}

  SetView view() const { return SetView(cell_.value()); }
  // Each fills an empty cell from untrusted bytes. False if they are malformed or repeat a member,
  // and the cell must then be discarded.
  bool adopt_intset(std::string_view bytes);
  bool adopt_listpack(std::string_view bytes);
  // Prepares an empty cell for that many members. It allocates in proportion, so bound the number.
  void reserve(size_t members);
  // True if the member is new.
  bool add(std::string_view member);
  bool erase(std::string_view member);

 private:
  ValueCell& cell_;
};

}  // namespace cowbell
