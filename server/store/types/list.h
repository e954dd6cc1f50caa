#pragma once

// A small list is a listpack. A large one is a row of chunks of listpack entries, with room at both
// ends of the row and of each chunk.

#include "common/function_ref.h"
#include "server/store/types/element.h"
#include "server/store/types/value.h"

namespace cowbell {

enum class ListEnd : bool { kHead, kTail };

// Valid until the value changes. It writes nothing, so a forked child may use it.
class ListView {
 public:
  using Visitor = FunctionRef<void(std::string_view)>;

  explicit ListView(const Value& value) : value_(value) {}

  size_t size() const;
  // Requires an index below size().
  Element at(size_t index) const;
  void for_each(Visitor visit) const;
  // Goes from the element at `index` for as long as `visit` returns true.
  void walk(size_t index, Direction direction, FunctionRef<bool(const Element&)> visit) const;

  // The list as the nodes of an RDB quicklist: listpacks, and huge elements by themselves.
  size_t node_count() const;
  void for_each_node(Visitor visit_listpack, Visitor visit_plain) const;

 private:
  Value value_;
};

class ListEditor {
 public:
  explicit ListEditor(ValueCell& cell) : cell_(cell) {}

  ListView view() const { return ListView(cell_.value()); }
  // Adds the elements of an untrusted listpack at the tail. False if it is malformed.
  bool append_listpack(std::string_view bytes);
  void push(ListEnd end, std::string_view element);
  // The element gets this index, which may be size().
  void insert(size_t index, std::string_view element);
  void replace(size_t index, std::string_view element);
  // Requires that they all exist.
  void erase(size_t index, size_t count);
  // Erases up to `most` elements equal to `element`, the nearest to `end` first.
  size_t erase_equal(std::string_view element, ListEnd end, size_t most);

 private:
  ValueCell& cell_;
};

}  // namespace cowbell
