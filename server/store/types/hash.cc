#include "server/store/types/hash.h"

#include <algorithm>
#include <utility>

#include "common/random.h"
#include "server/store/types/encoding_limits.h"
#include "server/store/types/field_table.h"
#include "server/store/types/listpack.h"

namespace cowbell {
namespace {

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

bool is_timed_listpack(const Value& value) { return value.encoding == Encoding::kTimedListpack; }
size_t elements_per_field(const Value& value) { return is_timed_listpack(value) ? 3 : 2; }

// One more is stored, so that "none" is the shortest of elements.
Element pack_expiry(int64_t expires_at) { return Element(expires_at + 1); }
int64_t read_packed_expiry(const char*& entry) { return packed_entry::read(entry).integer() - 1; }

// Returns the next field.
const char* visit_packed_field(const Value& hash, const char* entry, HashView::Visitor visit) {
  const Element::Text name = packed_entry::read(entry).text();
  const Element::Text value = packed_entry::read(entry).text();
  visit({name, value, is_timed_listpack(hash) ? read_packed_expiry(entry) : kNoExpiry});
  return entry;
}

// The first field of a timed listpack whose expiry time is not before this one, and its rank.
std::pair<const char*, size_t> first_field_from(const Listpack& listpack, int64_t expires_at) {
  const char* field = listpack.first();
  size_t rank = 0;
  for (; field != listpack.end(); ++rank) {
    const char* next = packed_entry::skip(field, 2);
    const int64_t own = read_packed_expiry(next);
    if (own == kNoExpiry || own >= expires_at) break;
    field = next;
  }
  return {field, rank};
}

void make_room_for_ttls(ValueCell& cell) {
  if (is_timed_listpack(cell.value())) return;
  const Listpack pairs(cell.value().bytes);
  ListpackBuilder triples;
  for (const char* field = pairs.first(); field != pairs.end();) {
    const char* start = std::exchange(field, packed_entry::skip(field, 2));
    triples.append_entries({start, field}, 2);
    triples.append(pack_expiry(kNoExpiry));
  }
  cell.assign({Type::kHash, Encoding::kTimedListpack, triples.finish()});
}

}  // namespace

size_t HashView::size() const {
  if (value_.boxed != nullptr) return FieldTable::of(value_).size();
  return Listpack(value_.bytes).size() / elements_per_field(value_);
}

std::optional<HashView::Found> HashView::find(std::string_view name) const {
  if (value_.boxed != nullptr) {
    const FieldItem* item = FieldTable::of(value_).find(name);
    if (item == nullptr) return std::nullopt;
    return Found{Element(item->value()), item->expires_at()};
  }
  const char* entry = Listpack(value_.bytes).find(Needle(name), elements_per_field(value_));
  if (entry == nullptr) return std::nullopt;
  entry = packed_entry::skip(entry);
  const Element value = packed_entry::read(entry);
  return Found{value, is_timed_listpack(value_) ? read_packed_expiry(entry) : kNoExpiry};
}

void HashView::for_each(Visitor visit) const {
  if (value_.boxed != nullptr) {
    return FieldTable::of(value_).for_each(
        [&](void* item) { visit(static_cast<FieldItem*>(item)->field()); });
  }
  const Listpack listpack(value_.bytes);
  for (const char* entry = listpack.first(); entry != listpack.end();)
    entry = visit_packed_field(value_, entry, visit);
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
  const size_t index = elements_per_field(value_) * random.below(size());
  visit_packed_field(value_, Listpack(value_.bytes).seek(index), visit);
}

size_t HashView::timed_size() const {
  if (value_.boxed != nullptr) return FieldTable::of(value_).timed_size();
  return is_timed_listpack(value_) ? first_field_from(Listpack(value_.bytes), INT64_MAX).second : 0;
}

int64_t HashView::earliest_expiry() const {
  if (value_.boxed != nullptr) {
    return timed_size() == 0 ? kNoExpiry : FieldTable::of(value_).earliest_expiry();
  }
  const Listpack listpack(value_.bytes);
  if (!is_timed_listpack(value_) || listpack.entries().empty()) return kNoExpiry;
  const char* entry = packed_entry::skip(listpack.first(), 2);
  return read_packed_expiry(entry);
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

bool HashEditor::set(std::string_view name, std::string_view value, int64_t expires_at) {
  const EncodingLimits& limits = cell_.context().limits;
  const Value held = cell_.value();
  if (held.boxed == nullptr &&
      std::cmp_less_equal(std::max(name.size(), value.size()), limits.hash_max_listpack_value) &&
      held.bytes.size() + name.size() + value.size() < Listpack::kMaxBytes) {
    const bool has_room = std::cmp_less(view().size(), limits.hash_max_listpack_entries);
    if (expires_at >= 0 || is_timed_listpack(held)) {
      if (has_room || view().find(name)) return set_timed({name, value, expires_at});
    } else {
      const Listpack listpack(held.bytes);
      const Needle needle(name);
      if (const char* entry = listpack.find(needle, 2)) {
        splice_listpack(cell_, listpack, packed_entry::skip(entry), 1, {Element::packed(value)});
        return false;
      }
      if (has_room) {
        splice_listpack(cell_, listpack, listpack.end(), 0,
                        {needle.packed(), Element::packed(value)});
        return true;
      }
    }
  }
  return store_field(as_field_table(cell_), {name, value, expires_at});
}

bool HashEditor::set_timed(HashField field) {
  make_room_for_ttls(cell_);
  const Listpack listpack(cell_.value().bytes);
  const Needle needle(field.name);
  const char* const old = listpack.find(needle, 3);
  const char* after_old = old != nullptr ? packed_entry::skip(old, 2) : nullptr;
  const int64_t old_expiry = old != nullptr ? read_packed_expiry(after_old) : kNoExpiry;
  if (field.expires_at == kKeepExpiry) field.expires_at = old_expiry;

  const char* place = old;
  if (old == nullptr || field.expires_at != old_expiry) {
    place = field.expires_at == kNoExpiry ? listpack.end()
                                          : first_field_from(listpack, field.expires_at).first;
  }
  const bool stays = place == old || place == after_old;
  // An insertion before the old field leaves its distance from the end as it is.
  const ptrdiff_t offset =
      old == nullptr ? 0 : old - (place < old ? listpack.end() : listpack.first());
  splice_listpack(cell_, listpack, stays ? old : place, stays ? 3 : 0,
                  {needle.packed(), Element::packed(field.value), pack_expiry(field.expires_at)});
  if (old != nullptr && !stays) {
    const Listpack grown(cell_.value().bytes);
    splice_listpack(cell_, grown, (offset < 0 ? grown.end() : grown.first()) + offset, 3);
  }
  return old == nullptr;
}

bool HashEditor::erase(std::string_view name) {
  const Value held = cell_.value();
  if (held.boxed != nullptr) return as_field_table(cell_).erase(name);
  const Listpack listpack(held.bytes);
  const char* entry = listpack.find(Needle(name), elements_per_field(held));
  if (entry != nullptr) splice_listpack(cell_, listpack, entry, elements_per_field(held));
  return entry != nullptr;
}

void HashEditor::set_expiry(std::string_view name, int64_t expires_at) {
  const Value held = cell_.value();
  if (held.boxed != nullptr) return set_field_expiry(as_field_table(cell_), name, expires_at);
  const char* entry = Listpack(held.bytes).find(Needle(name), elements_per_field(held));
  const std::string value(packed_entry::peek(packed_entry::skip(entry)).text().view());
  set(name, value, expires_at);
}

std::vector<std::string> HashEditor::erase_some_expired(int64_t now) {
  if (view().earliest_expiry() == kNoExpiry) return {};
  std::vector<std::string> names;
  if (const Value held = cell_.value(); held.boxed == nullptr) {
    const Listpack listpack(held.bytes);
    const char* const end = first_field_from(listpack, now).first;
    for (const char* entry = listpack.first(); entry != end; entry = packed_entry::skip(entry, 3)) {
      names.emplace_back(packed_entry::peek(entry).text().view());
    }
    splice_listpack(cell_, listpack, listpack.first(), 3 * names.size());
    return names;
  }
  FieldTable& fields = as_field_table(cell_);
  std::vector<void*> expired;
  fields.table.sweep(fields.account(), now, expired);
  names.reserve(expired.size());
  for (const void* item : expired)
    fields.erase(names.emplace_back(static_cast<const FieldItem*>(item)->key()));
  return names;
}

}  // namespace cowbell
