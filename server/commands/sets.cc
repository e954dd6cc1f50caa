#include <algorithm>
#include <functional>
#include <vector>

#include "server/commands/support/collections.h"
#include "server/commands/support/scan.h"
#include "server/core/command.h"
#include "server/store/types/set.h"

namespace cowbell {
namespace {

enum class SetOperation { kIntersection, kUnion, kDifference };

SetView read_set(const Call& call, std::string_view key) {
  return SetView(read_collection(call, key, Type::kSet));
}

std::vector<SetView> read_sets(const Call& call, Arguments keys) {
  std::vector<SetView> sets;
  for (const std::string_view key : keys) sets.push_back(read_set(call, key));
  return sets;
}

void set_shrank(Call& call, const KeyCell& cell, std::string_view event, size_t count) {
  call.changed(cell.key(), KeyEvent::kSet, event, count);
  if (SetView(cell.value()).size() == 0) call.remove(cell.key());
}

void reply_set_members(Reply& reply, const SetView& set) {
  reply.set(set.size());
  set.for_each([&](std::string_view member) { reply.bulk(member); });
}

void set_add(Call& call) {
  KeyCell cell = call.open(call[1], Type::kSet);
  SetEditor set(cell);
  int64_t added = 0;
  for (const std::string_view member : call.words().subspan(2)) added += set.add(member) ? 1 : 0;
  if (added != 0) call.changed(call[1], KeyEvent::kSet, "sadd", added);
  call.reply().integer(added);
}

void set_remove(Call& call) {
  KeyCell cell = call.open(call[1], Type::kSet);
  SetEditor set(cell);
  int64_t erased = 0;
  for (const std::string_view member : call.words().subspan(2)) erased += set.erase(member) ? 1 : 0;
  if (erased != 0) set_shrank(call, cell, "srem", erased);
  call.reply().integer(erased);
}

void set_move(Call& call) {
  KeyCell source = call.open(call[1], Type::kSet);
  if (!source.exists()) return call.reply().integer(0);
  if (call[1] == call[2])
    return call.reply().integer(SetView(source.value()).contains(call[3]) ? 1 : 0);
  KeyCell target = call.open(call[2], Type::kSet);
  if (!SetEditor(source).erase(call[3])) return call.reply().integer(0);
  set_shrank(call, source, "srem", 1);
  if (SetEditor(target).add(call[3])) call.changed(call[2], KeyEvent::kSet, "sadd");
  call.reply().integer(1);
}

void set_size(Call& call) {
  call.reply().integer(static_cast<int64_t>(read_set(call, call[1]).size()));
}

void set_members(Call& call) { reply_set_members(call.reply(), read_set(call, call[1])); }

void set_contains(Call& call) {
  call.reply().integer(read_set(call, call[1]).contains(call[2]) ? 1 : 0);
}

void set_contains_each(Call& call) {
  const SetView set = read_set(call, call[1]);
  call.reply().array(call.size() - 2);
  for (const std::string_view member : call.words().subspan(2))
    call.reply().integer(set.contains(member) ? 1 : 0);
}

void set_random(Call& call) {
  if (call.size() > 3) refuse_syntax();
  const auto reply_with = [&](std::string_view member) { call.reply().bulk(member); };
  if (call.size() == 3) {
    const RandomCount wanted(call);
    return reply_random(call, read_set(call, call[1]), wanted, std::identity(), reply_with);
  }
  const SetView set = read_set(call, call[1]);
  if (set.size() == 0) return call.reply().null();
  set.pick(call.context().random, reply_with);
}

void set_pop(Call& call) {
  if (call.size() > 3) refuse_syntax();
  const bool counted = call.size() == 3;
  const size_t most = counted ? to_non_negative(call[2]) : 1;
  KeyCell cell = call.open(call[1], Type::kSet);
  SetEditor set(cell);
  const size_t size = set.view().size();
  if (size == 0 || most == 0) return counted ? call.reply().set(0) : call.reply().null();
  if (counted && most >= size) {
    // Redis counts taking them all as a read too.
    reply_set_members(call.reply(), read_set(call, call[1]));
    call.changed(call[1], KeyEvent::kSet, "spop", size);
    call.remove(call[1]);
    return call.log_as({"DEL", call[1]});
  }

  if (counted) call.reply().set(most);
  constexpr size_t kMembersPerEffect = 1024;
  for (size_t left = most; left > 0;) {
    std::vector<std::string> members(std::min(left, kMembersPerEffect));
    std::vector<std::string_view> effect{"SREM", call[1]};
    for (std::string& member : members) {
      set.view().pick(call.context().random, [&](std::string_view picked) { member = picked; });
      set.erase(member);
      call.reply().bulk(member);
      effect.emplace_back(member);
    }
    call.log_as(effect);
    left -= members.size();
  }
  set_shrank(call, cell, "spop", most);
}

void set_scan(Call& call) {
  const uint64_t first = to_cursor(call[2]);
  const SetView set = read_set(call, call[1]);
  if (set.size() == 0) return reply_finished_scan(call.reply());
  Scan scan(call, 3);
  scan.run(first, [&](uint64_t cursor) {
    return set.scan(cursor, [&](std::string_view member) {
      if (scan.admits(member)) scan.add(member);
    });
  });
}

void sort_sets_by_size(std::vector<SetView>& sets) {
  std::sort(sets.begin(), sets.end(),
            [](const SetView& left, const SetView& right) { return left.size() < right.size(); });
}

bool is_in_other_sets(const std::vector<SetView>& sets, std::string_view member) {
  return std::all_of(sets.begin() + 1, sets.end(),
                     [&](const SetView& set) { return set.contains(member); });
}

void subtract_sets(const std::vector<SetView>& sets, SetEditor result) {
  const std::span others = std::span(sets).subspan(1);
  size_t all_members = 0;
  for (const SetView& set : sets) all_members += set.size();
  // Either look each member up in every other set, or go once through them all.
  if (sets[0].size() * others.size() / 2 <= all_members) {
    return sets[0].for_each([&](std::string_view member) {
      if (std::none_of(others.begin(), others.end(),
                       [&](const SetView& set) { return set.contains(member); })) {
        result.add(member);
      }
    });
  }
  sets[0].for_each([&](std::string_view member) { result.add(member); });
  for (const SetView& set : others)
    set.for_each([&](std::string_view member) { result.erase(member); });
}

void combine_sets(std::vector<SetView> sets, SetOperation operation, SetEditor result) {
  if (operation == SetOperation::kDifference) return subtract_sets(sets, result);
  if (operation == SetOperation::kUnion) {
    for (const SetView& set : sets)
      set.for_each([&](std::string_view member) { result.add(member); });
    return;
  }
  sort_sets_by_size(sets);
  sets[0].for_each([&](std::string_view member) {
    if (is_in_other_sets(sets, member)) result.add(member);
  });
}

template <SetOperation kOperation>
void set_combine(Call& call) {
  DetachedValue result(call.context(), Type::kSet);
  combine_sets(read_sets(call, call.words().subspan(1)), kOperation, SetEditor(result));
  reply_set_members(call.reply(), SetView(result.value()));
}

template <SetOperation kOperation>
void set_combine_and_store(Call& call) {
  DetachedValue result(call.context(), Type::kSet);
  combine_sets(read_sets(call, call.words().subspan(2)), kOperation, SetEditor(result));
  store_collection(call, call[1], result, SetView(result.value()).size(), KeyEvent::kSet,
                   call.name());
}

void set_intersection_size(Call& call) {
  const size_t keys = to_integer_in(call[1], 1, INT64_MAX, "numkeys should be greater than 0");
  if (keys > call.size() - 2) refuse("Number of keys can't be greater than number of args");
  int64_t limit = 0;
  for (size_t i = 2 + keys; i < call.size(); i += 2) {
    if (!call.is(i, "limit") || i + 1 == call.size()) refuse_syntax();
    limit = to_non_negative(call[i + 1], "LIMIT can't be negative");
  }
  if (limit == 0) limit = INT64_MAX;

  std::vector<SetView> sets = read_sets(call, call.words().subspan(2, keys));
  sort_sets_by_size(sets);
  int64_t common = 0;
  uint64_t cursor = 0;
  do {
    cursor = sets[0].scan(
        cursor, [&](std::string_view member) { common += is_in_other_sets(sets, member) ? 1 : 0; });
  } while (cursor != 0 && common < limit);
  call.reply().integer(std::min(common, limit));
}

}  // namespace

CommandFamily sets_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"sadd", set_add, -3, kWrite | kDenyOom | kFast, kAclSet, {key_at(1, kKeyRW | kKeyInsert)}, "Adds members to a set."},
    {"srem", set_remove, -3, kWrite | kFast, kAclSet, {key_at(1, kKeyRW | kKeyDelete)}, "Removes members from a set."},
    {"smove", set_move, 4, kWrite | kFast, kAclSet, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete), key_at(2, kKeyRW | kKeyInsert)}, "Moves a member from one set to another."},
    {"scard", set_size, 2, kReadOnly | kFast, kAclSet, {key_at(1, kKeyRO)}, "Counts the members of a set."},
    {"smembers", set_members, 2, kReadOnly, kAclSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives all the members of a set."},
    {"sismember", set_contains, 3, kReadOnly | kFast, kAclSet, {key_at(1, kKeyRO)}, "Tells whether a set has a member."},
    {"smismember", set_contains_each, -3, kReadOnly | kFast, kAclSet, {key_at(1, kKeyRO | kKeyAccess)}, "Tells which of several members a set has."},
    {"srandmember", set_random, -2, kReadOnly, kAclSet, {key_at(1, kKeyRO | kKeyAccess)}, "Gives members chosen at random."},
    {"spop", set_pop, -2, kWrite | kFast, kAclSet, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes members chosen at random."},
    {"sscan", set_scan, -3, kReadOnly, kAclSet, {key_at(1, kKeyRO | kKeyAccess)}, "Goes through the members of a set, a few at a time."},
    {"sinter", set_combine<SetOperation::kIntersection>, -2, kReadOnly, kAclSet, {keys_in(1, -1, kKeyRO | kKeyAccess)}, "Gives the members that all the sets have."},
    {"sunion", set_combine<SetOperation::kUnion>, -2, kReadOnly, kAclSet, {keys_in(1, -1, kKeyRO | kKeyAccess)}, "Gives the members that any of the sets has."},
    {"sdiff", set_combine<SetOperation::kDifference>, -2, kReadOnly, kAclSet, {keys_in(1, -1, kKeyRO | kKeyAccess)}, "Gives the members that only the first set has."},
    {"sinterstore", set_combine_and_store<SetOperation::kIntersection>, -3, kWrite | kDenyOom, kAclSet, {key_at(1, kKeyRW | kKeyUpdate), keys_in(2, -1, kKeyRO | kKeyAccess)}, "Stores the members that all the sets have."},
    {"sunionstore", set_combine_and_store<SetOperation::kUnion>, -3, kWrite | kDenyOom, kAclSet, {key_at(1, kKeyOW | kKeyUpdate), keys_in(2, -1, kKeyRO | kKeyAccess)}, "Stores the members that any of the sets has."},
    {"sdiffstore", set_combine_and_store<SetOperation::kDifference>, -3, kWrite | kDenyOom, kAclSet, {key_at(1, kKeyOW | kKeyUpdate), keys_in(2, -1, kKeyRO | kKeyAccess)}, "Stores the members that only the first set has."},
    {"sintercard", set_intersection_size, -3, kReadOnly, kAclSet, {keys_counted_at(1, kKeyRO | kKeyAccess)}, "Counts the members that all the sets have."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
