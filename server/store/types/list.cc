#include "server/store/types/list.h"

#include "server/store/types/large_list.h"
#include "server/store/types/listpack.h"

namespace cowbell {
namespace {

// Each push at the head moves all of a small list, so it is boxed well before a chunk would fill.
constexpr size_t kLargestSmallList = 2048;

const LargeList& large_list(const Value& value) {
  return static_cast<const LargeList&>(*value.boxed);
}

LargeList& as_large_list(ValueCell& cell) {
  if (Boxed* boxed = cell.writable_boxed()) return static_cast<LargeList&>(*boxed);
  auto* list = Boxed::create<LargeList>(cell.context().heap);
  const Listpack listpack(cell.value().bytes);
  if (listpack.size() != 0) list->append_chunk(listpack.entries(), listpack.size());
  cell.assign(Value::of(Type::kList, list));
  return *list;
}

bool small_list_takes(const Value& value, size_t bytes) {
  return value.boxed == nullptr && value.bytes.size() + bytes <= kLargestSmallList;
}

// Visits from `entry` to one end of the run. False if `visit` stopped it.
bool walk_list_entries(std::string_view entries, const char* entry, Direction direction,
                       FunctionRef<bool(const Element&)> visit) {
  if (direction == Direction::kForward) {
    while (entry != entries.end()) {
      if (!visit(packed_entry::read(entry))) return false;
    }
    return true;
  }
  for (; visit(packed_entry::peek(entry)); entry = packed_entry::before(entry)) {
    if (entry == entries.begin()) return true;
  }
  return false;
}

}  // namespace

size_t ListView::size() const {
  return value_.boxed != nullptr ? large_list(value_).size() : Listpack(value_.bytes).size();
}

Element ListView::at(size_t index) const {
  if (value_.boxed == nullptr) return packed_entry::peek(Listpack(value_.bytes).seek(index));
  const LargeList::Place place = large_list(value_).locate(index);
  return packed_entry::peek(large_list(value_).chunks()[place.chunk].seek(place.index));
}

void ListView::for_each(Visitor visit) const {
  walk(0, Direction::kForward, [&](const Element& element) {
    visit(element.text());
    return true;
  });
}

void ListView::walk(size_t index, Direction direction,
                    FunctionRef<bool(const Element&)> visit) const {
  if (index >= size()) return;
  if (value_.boxed == nullptr) {
    const Listpack listpack(value_.bytes);
    walk_list_entries(listpack.entries(), listpack.seek(index), direction, visit);
    return;
  }
  const bool forward = direction == Direction::kForward;
  const std::span<const ListChunk> chunks = large_list(value_).chunks();
  LargeList::Place place = large_list(value_).locate(index);
  while (walk_list_entries(chunks[place.chunk].entries(), chunks[place.chunk].seek(place.index),
                           direction, visit)) {
    place.chunk += forward ? 1 : -1;
    if (place.chunk >= chunks.size()) return;
    place.index = forward ? 0 : chunks[place.chunk].size - 1;
  }
}

size_t ListView::node_count() const {
  return value_.boxed != nullptr ? large_list(value_).chunks().size() : 1;
}

void ListView::for_each_node(Visitor visit_listpack, Visitor visit_plain) const {
  if (value_.boxed == nullptr) return visit_listpack(Listpack(value_.bytes).bytes());
  ListpackBuilder builder;
  for (const ListChunk& chunk : large_list(value_).chunks()) {
    if (chunk.bytes >= Listpack::kMaxBytes) {
      visit_plain(packed_entry::peek(chunk.begin()).string());
    } else {
      builder.clear();
      builder.append_entries(chunk.entries(), chunk.size);
      visit_listpack(builder.finish());
    }
  }
}

bool ListEditor::append_listpack(std::string_view bytes) {
  if (!Listpack::is_valid(bytes)) return false;
  const Listpack listpack(bytes);
  const size_t entry_bytes = listpack.entries().size();
  if (entry_bytes == 0) return true;
  if (view().size() == 0 && small_list_takes(cell_.value(), bytes.size())) {
    cell_.assign({Type::kList, Encoding::kListpack, bytes});
  } else if (ChunkLimit(cell_.context().limits).allows(entry_bytes, listpack.size())) {
    as_large_list(cell_).append_chunk(listpack.entries(), listpack.size());
  } else {
    listpack.for_each([&](const Element& element) { push(ListEnd::kTail, element.text()); });
  }
  return true;
}

void ListEditor::push(ListEnd end, std::string_view element) {
  insert(end == ListEnd::kHead ? 0 : view().size(), element);
}

void ListEditor::insert(size_t index, std::string_view element) {
  const Value held = cell_.value();
  if (!small_list_takes(held, element.size())) {
    return as_large_list(cell_).insert(ChunkLimit(cell_.context().limits), index,
                                       Element::packed(element));
  }
  const Listpack listpack(held.bytes);
  splice_listpack(cell_, listpack, listpack.seek(index), 0, {Element::packed(element)});
}

void ListEditor::replace(size_t index, std::string_view element) {
  erase(index, 1);
  insert(index, element);
}

void ListEditor::erase(size_t index, size_t count) {
  if (count == 0) return;
  if (cell_.value().boxed != nullptr) {
    return as_large_list(cell_).erase(ChunkLimit(cell_.context().limits), index, count);
  }
  const Listpack listpack(cell_.value().bytes);
  splice_listpack(cell_, listpack, listpack.seek(index), count);
}

size_t ListEditor::erase_equal(std::string_view element, ListEnd end, size_t most) {
  const Needle needle(element);
  if (cell_.value().boxed != nullptr) {
    return as_large_list(cell_).erase_equal(ChunkLimit(cell_.context().limits), needle, end, most);
  }
  const Listpack listpack(cell_.value().bytes);
  std::string kept;
  const size_t erased = copy_without_equal(listpack.entries(), needle, end, most, kept);
  if (erased != 0) {
    ListpackBuilder builder;
    builder.append_entries(kept, listpack.size() - erased);
    cell_.assign({Type::kList, Encoding::kListpack, builder.finish()});
  }
  return erased;
}

}  // namespace cowbell
