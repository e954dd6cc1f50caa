#include "server/store/types/hash.h"

#include <algorithm>
#include <utility>

#include "common/random.h"
#include "server/store/types/counted_string.h"
#include "server/store/types/encoding_limits.h"
#include "server/store/types/item_table.h"
#include "server/store/types/listpack.h"

namespace cowbell {
namespace {

// timed (1) | name | value | [deadline (8)]
class FieldItem {
 public:
  static size_t size_for(const HashField& field) {
    return 1 + counted_string::size_for(field.name) + counted_string::size_for(field.value) +
           (field.deadline != kNoDeadline ? sizeof field.deadline : 0);
  }

  explicit FieldItem(const HashField& field) : timed_(field.deadline != kNoDeadline) {
    char* out = counted_string::write(reinterpret_cast<char*>(this + 1), field.name);
    out = counted_string::write(out, field.value);
    if (timed_) std::memcpy(out, &field.deadline, sizeof field.deadline);
  }

  std::string_view key() const { return counted_string::read(this + 1); }
  std::string_view value() const { return counted_string::read(key().end()); }
  int64_t deadline() const {
    int64_t deadline = kNoDeadline;
    if (timed_) std::memcpy(&deadline, value().end(), sizeof deadline);
    return deadline;
  }
  HashField field() const { return {key(), value(), deadline()}; }
  size_t size() const { return size_for(field()); }

 private:
  bool timed_;
};

using FieldTable = ItemTable<FieldItem>;

bool store_field(FieldTable& fields, HashField field) {
  HeapAccount& account = fields.account();
  const uint64_t hash = fields.table.hash(field.name);
  FieldItem* old = fields.table.find(hash, field.name);
  const int64_t old_deadline = old != nullptr ? old->deadline() : kNoDeadline;
  if (field.deadline == HashEditor::kKeepDeadline) field.deadline = old_deadline;
  const size_t size = FieldItem::size_for(field);
  const bool in_place = old != nullptr && rounded_size(size) == rounded_size(old->size()) &&
                        !fields.heap().is_shared(old);
  auto* item = new (in_place ? old : account.allocate(size)) FieldItem(field);
  if (old == nullptr) {
    fields.table.insert(account, hash, item, field.deadline);
  } else if (!in_place || field.deadline != old_deadline) {
    fields.table.replace(account, hash, old, item, field.deadline);
    if (!in_place) account.free(old);
  }
  return old == nullptr;
}

FieldTable* field_table_from(const ValueContext& context, const Value& small) {
  const HashView hash(small);
  FieldTable* fields = FieldTable::create_for(context, hash.size());
  hash.for_each([&](const HashField& field) { store_field(*fields, field); });
  return fields;
}

FieldTable& as_field_table(ValueCell& cell) {
  if (Boxed* boxed = cell.writable_boxed()) return static_cast<FieldTable&>(*boxed);
  FieldTable* fields = field_table_from(cell.context(), cell.value());
  cell.assign(Value::of(Type::kHash, fields));
  return *fields;
}

// Returns the next field.
const char* visit_packed_field(const char* entry, HashView::Visitor visit) {
  const Element::Text name = packed_entry::read(entry).text();
  const Element::Text value = packed_entry::read(entry).text();
  visit({name, value});
  return entry;
}

}  // namespace

size_t HashView::size() const {
  return value_.boxed != nullptr ? FieldTable::of(value_).size()
                                 : Listpack(value_.bytes).size() / 2;
}

std::optional<HashView::Found> HashView::find(std::string_view name) const {
  if (value_.boxed != nullptr) {
    const FieldItem* item = FieldTable::of(value_).find(name);
    if (item == nullptr) return std::nullopt;
    return Found{Element(item->value()), item->deadline()};
  }
  const char* entry = Listpack(value_.bytes).find(Needle(name), 2);
  if (entry == nullptr) return std::nullopt;
  return Found{packed_entry::peek(packed_entry::skip(entry)), kNoDeadline};
}

void HashView::for_each(Visitor visit) const {
  if (value_.boxed != nullptr) {
    return FieldTable::of(value_).for_each(
        [&](void* item) { visit(static_cast<FieldItem*>(item)->field()); });
  }
  const Listpack listpack(value_.bytes);
  for (const char* entry = listpack.first(); entry != listpack.end();)
    entry = visit_packed_field(entry, visit);
}

uint64_t HashView::scan(uint64_t cursor, Visitor visit) const {
  if (value_.boxed != nullptr) {
    return FieldTable::of(value_).scan(
        cursor, [&](void* item) { visit(static_cast<FieldItem*>(item)->field()); });
  }
  for_each(visit);
  return 0;
}

void HashView::pick(Random& random, Visitor visit) const {
  if (value_.boxed != nullptr)
    return visit(static_cast<FieldItem*>(FieldTable::of(value_).pick(random))->field());
  visit_packed_field(Listpack(value_.bytes).seek(2 * random.below(size())), visit);
}

size_t HashView::timed_size() const {
  return value_.boxed != nullptr ? FieldTable::of(value_).timed_size() : 0;
}

int64_t HashView::earliest_deadline() const {
  return timed_size() == 0 ? kNoDeadline : FieldTable::of(value_).earliest_deadline();
}

bool HashEditor::adopt_listpack(std::string_view bytes) {
  if (!Listpack::is_valid(bytes)) return false;
  const Listpack listpack(bytes);
  if (listpack.size() % 2 != 0) return false;
  const Value small{Type::kHash, Encoding::kListpack, bytes};
  const size_t fields = listpack.size() / 2;
  const bool stays_small =
      std::cmp_less_equal(fields, cell_.context().limits.hash_max_listpack_entries) &&
      has_distinct_names(listpack, 2);
  cell_.assign(stays_small ? small
                           : Value::of(Type::kHash, field_table_from(cell_.context(), small)));
  return view().size() == fields;
}

void HashEditor::reserve(size_t fields) {
  if (std::cmp_greater(fields, cell_.context().limits.hash_max_listpack_entries)) {
    cell_.assign(Value::of(Type::kHash, FieldTable::create_for(cell_.context(), fields)));
  }
}

bool HashEditor::set(std::string_view name, std::string_view value, int64_t deadline) {
  const EncodingLimits& limits = cell_.context().limits;
  const Value held = cell_.value();
  if (held.boxed == nullptr && deadline < 0 &&
      std::cmp_less_equal(std::max(name.size(), value.size()), limits.hash_max_listpack_value) &&
      held.bytes.size() + name.size() + value.size() < Listpack::kMaxBytes) {
    const Listpack listpack(held.bytes);
    const Needle needle(name);
    if (const char* entry = listpack.find(needle, 2)) {
      splice_listpack(cell_, listpack, packed_entry::skip(entry), 1, {Element::packed(value)});
      return false;
    }
    if (std::cmp_less(listpack.size() / 2, limits.hash_max_listpack_entries)) {
      splice_listpack(cell_, listpack, listpack.end(), 0,
                      {needle.packed(), Element::packed(value)});
      return true;
    }
  }
  return store_field(as_field_table(cell_), {name, value, deadline});
}

bool HashEditor::erase(std::string_view name) {
  if (cell_.value().boxed != nullptr) return as_field_table(cell_).erase(name);
  const Listpack listpack(cell_.value().bytes);
  const char* entry = listpack.find(Needle(name), 2);
  if (entry != nullptr) splice_listpack(cell_, listpack, entry, 2);
  return entry != nullptr;
}

void HashEditor::set_deadline(std::string_view name, int64_t deadline) {
  FieldTable& fields = as_field_table(cell_);
  const std::string value(fields.table.find(name)->value());
  store_field(fields, {name, value, deadline});
}

std::vector<std::string> HashEditor::erase_some_due(int64_t now) {
  if (view().timed_size() == 0) return {};
  FieldTable& fields = as_field_table(cell_);
  std::vector<void*> due;
  fields.table.sweep(fields.account(), now, due);
  std::vector<std::string> names;
  names.reserve(due.size());
  for (const void* item : due)
    fields.erase(names.emplace_back(static_cast<const FieldItem*>(item)->key()));
  return names;
}

}  // namespace cowbell
