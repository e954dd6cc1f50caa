#include "server/store/types/set.h"

#include <algorithm>
#include <utility>

#include "common/random.h"
#include "server/store/types/counted_string.h"
#include "server/store/types/encoding_limits.h"
#include "server/store/types/intset.h"
#include "server/store/types/item_table.h"
#include "server/store/types/listpack.h"

namespace cowbell {
namespace {

// Stands for a block that holds a counted string.
struct MemberItem {
  std::string_view key() const { return counted_string::read(this); }
  size_t size() const { return counted_string::size_for(key()); }
  static int64_t expires_at() { return kNoExpiry; }
};

using MemberTable = ItemTable<MemberItem>;

bool store_member(MemberTable& members, std::string_view member) {
  const uint64_t hash = members.table.hash(member);
  if (members.table.find(hash, member) != nullptr) return false;
  members.table.insert(members.account(), hash, counted_string::create(members.account(), member));
  return true;
}

Value member_table_from(const ValueContext& context, const Value& small) {
  const SetView set(small);
  MemberTable* members = MemberTable::create_for(context, set.size());
  set.for_each([&](std::string_view member) { store_member(*members, member); });
  return Value::of(Type::kSet, members);
}

bool set_listpack_takes(const EncodingLimits& limits, const Value& small, std::string_view member) {
  return std::cmp_less(SetView(small).size(), limits.set_max_listpack_entries) &&
         std::cmp_less_equal(member.size(), limits.set_max_listpack_value) &&
         small.bytes.size() + member.size() < Listpack::kMaxBytes;
}

}  // namespace

size_t SetView::size() const {
  if (value_.boxed != nullptr) return MemberTable::of(value_).size();
  return value_.encoding == Encoding::kListpack ? Listpack(value_.bytes).size()
                                                : Intset(value_.bytes).size();
}

bool SetView::contains(std::string_view member) const {
  if (value_.boxed != nullptr) return MemberTable::of(value_).find(member) != nullptr;
  if (value_.encoding == Encoding::kListpack)
    return Listpack(value_.bytes).find(Needle(member), 1) != nullptr;
  const std::optional<int64_t> integer = parse_int64(member);
  return integer && Intset(value_.bytes).contains(*integer);
}

void SetView::for_each(Visitor visit) const {
  if (value_.boxed != nullptr) {
    MemberTable::of(value_).for_each([&](void* item) { visit(counted_string::read(item)); });
  } else if (value_.encoding == Encoding::kListpack) {
    Listpack(value_.bytes).for_each([&](const Element& member) { visit(member.text()); });
  } else {
    const Intset intset(value_.bytes);
    for (size_t index = 0; index < intset.size(); ++index) visit(NumberText(intset[index]));
  }
}

uint64_t SetView::scan(uint64_t cursor, Visitor visit) const {
  if (value_.boxed != nullptr) {
    return MemberTable::of(value_).scan(cursor,
                                        [&](void* item) { visit(counted_string::read(item)); });
  }
  for_each(visit);
  return 0;
}

void SetView::pick(Random& random, Visitor visit) const {
  if (value_.boxed != nullptr)
    return visit(counted_string::read(MemberTable::of(value_).pick(random)));
  const size_t index = random.below(size());
  if (value_.encoding == Encoding::kIntset) return visit(NumberText(Intset(value_.bytes)[index]));
  visit(packed_entry::peek(Listpack(value_.bytes).seek(index)).text());
}

bool SetEditor::adopt_intset(std::string_view bytes) {
  if (!Intset::is_valid(bytes)) return false;
  const Value small{Type::kSet, Encoding::kIntset, bytes};
  const bool stays_small =
      std::cmp_less_equal(Intset(bytes).size(), cell_.context().limits.set_max_intset_entries);
  cell_.assign(stays_small ? small : member_table_from(cell_.context(), small));
  return true;
}

bool SetEditor::adopt_listpack(std::string_view bytes) {
  if (!Listpack::is_valid(bytes)) return false;
  const Listpack listpack(bytes);
  const Value small{Type::kSet, Encoding::kListpack, bytes};
  const bool stays_small =
      std::cmp_less_equal(listpack.size(), cell_.context().limits.set_max_listpack_entries) &&
      has_distinct_names(listpack, 1);
  cell_.assign(stays_small ? small : member_table_from(cell_.context(), small));
  return view().size() == listpack.size();
}

void SetEditor::reserve(size_t members) {
  const EncodingLimits& limits = cell_.context().limits;
  if (std::cmp_greater(members,
                       std::max(limits.set_max_intset_entries, limits.set_max_listpack_entries))) {
    cell_.assign(Value::of(Type::kSet, MemberTable::create_for(cell_.context(), members)));
  }
}

bool SetEditor::add(std::string_view member) {
  if (Boxed* boxed = cell_.writable_boxed())
    return store_member(static_cast<MemberTable&>(*boxed), member);
  const EncodingLimits& limits = cell_.context().limits;
  const Value held = cell_.value();
  const Needle needle(member);
  if (held.encoding == Encoding::kListpack) {
    if (Listpack(held.bytes).find(needle, 1) != nullptr) return false;
  } else if (needle.packed().is_integer()) {
    const Intset intset(held.bytes);
    const int64_t integer = needle.packed().integer();
    const size_t index = intset.lower_bound(integer);
    if (intset.has_at(index, integer)) return false;
    if (std::cmp_less(intset.size(), limits.set_max_intset_entries) &&
        held.bytes.size() < Listpack::kMaxBytes) {
      insert_into_intset(cell_, index, integer);
      return true;
    }
  }

  if (!set_listpack_takes(limits, held, member)) {
    cell_.assign(member_table_from(cell_.context(), held));
    return add(member);
  }
  if (held.encoding == Encoding::kIntset) {
    ListpackBuilder builder;
    view().for_each([&](std::string_view integer) { builder.append(integer); });
    cell_.assign({Type::kSet, Encoding::kListpack, builder.finish()});
  }
  const Listpack listpack(cell_.value().bytes);
  splice_listpack(cell_, listpack, listpack.end(), 0, {needle.packed()});
  return true;
}

bool SetEditor::erase(std::string_view member) {
  if (Boxed* boxed = cell_.writable_boxed()) return static_cast<MemberTable*>(boxed)->erase(member);
  const Value held = cell_.value();
  if (held.encoding == Encoding::kListpack) {
    const Listpack listpack(held.bytes);
    const char* entry = listpack.find(Needle(member), 1);
    if (entry != nullptr) splice_listpack(cell_, listpack, entry, 1);
    return entry != nullptr;
  }
  const std::optional<int64_t> integer = parse_int64(member);
  const Intset intset(held.bytes);
  if (!integer || !intset.contains(*integer)) return false;
  erase_from_intset(cell_, intset.lower_bound(*integer));
  return true;
}

}  // namespace cowbell
