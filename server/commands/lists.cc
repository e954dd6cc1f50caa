#include <algorithm>
#include <vector>

#include "server/commands/support/collections.h"
#include "server/core/command.h"
#include "server/store/types/list.h"

namespace cowbell {
namespace {

ListEnd to_list_end(std::string_view word) {
  if (equals_ignoring_case(word, "left")) return ListEnd::kHead;
  if (!equals_ignoring_case(word, "right")) refuse_syntax();
  return ListEnd::kTail;
}

std::string_view list_push_event(ListEnd end) { return end == ListEnd::kHead ? "lpush" : "rpush"; }
std::string_view list_pop_event(ListEnd end) { return end == ListEnd::kHead ? "lpop" : "rpop"; }

std::optional<size_t> list_position(int64_t index, size_t size) {
  const size_t position = index < 0 ? size + index : index;
  return position < size ? std::optional(position) : std::nullopt;
}

void list_shrank(Call& call, const KeyCell& cell, std::string_view event, size_t count) {
  call.changed(cell.key(), KeyEvent::kList, event, count);
  if (ListView(cell.value()).size() == 0) call.remove(cell.key());
}

void reply_list_run(Reply& reply, const ListView& list, size_t index, size_t count,
                    Direction direction) {
  if (count == 0) return;
  list.walk(index, direction, [&](const Element& element) {
    reply.bulk(element.text());
    return --count > 0;
  });
}

// Replies with one element, or with an array of up to `most`.
void pop_from_list(Call& call, KeyCell& cell, ListEnd end, std::optional<size_t> most) {
  ListEditor list(cell);
  const size_t size = list.view().size();
  const size_t count = std::min(most.value_or(1), size);
  const bool at_head = end == ListEnd::kHead;
  if (most) call.reply().array(count);
  if (count == 0) return;
  reply_list_run(call.reply(), list.view(), at_head ? 0 : size - 1, count,
                 at_head ? Direction::kForward : Direction::kBackward);
  list.erase(at_head ? 0 : size - count, count);
  list_shrank(call, cell, list_pop_event(end), count);
}

// From the first of the keys that exists, whose name it replies with too. False if none does.
bool pop_from_first_list(Call& call, Arguments keys, ListEnd end, std::optional<size_t> most) {
  for (const std::string_view key : CandidateKeys(call, keys)) {
    KeyCell cell = call.open(key, Type::kList);
    if (!cell.exists()) continue;
    call.reply().array(2);
    call.reply().bulk(key);
    if (most) most = std::min(*most, ListView(cell.value()).size());
    pop_from_list(call, cell, end, most);
    const std::string_view pop = end == ListEnd::kHead ? "LPOP" : "RPOP";
    if (most) {
      call.log_as({pop, key, NumberText(static_cast<int64_t>(*most))});
    } else {
      call.log_as({pop, key});
    }
    return true;
  }
  return false;
}

template <ListEnd kEnd, bool kOnlyIfExists = false>
void list_push(Call& call) {
  KeyCell cell = call.open(call[1], Type::kList);
  if (kOnlyIfExists && !cell.exists()) return call.reply().integer(0);
  ListEditor list(cell);
  for (const std::string_view element : call.words().subspan(2)) list.push(kEnd, element);
  call.changed(call[1], KeyEvent::kList, list_push_event(kEnd), call.size() - 2);
  call.reply().integer(static_cast<int64_t>(list.view().size()));
}

template <ListEnd kEnd>
void list_pop(Call& call) {
  if (call.size() > 3) call.refuse_arity();
  std::optional<size_t> most;
  if (call.size() == 3) most = to_non_negative(call[2]);
  KeyCell cell = call.open(call[1], Type::kList);
  if (!cell.exists()) return most ? call.reply().null_array() : call.reply().null();
  pop_from_list(call, cell, kEnd, most);
}

template <ListEnd kEnd>
void list_blocking_pop(Call& call) {
  const int64_t deadline = call.to_block_deadline(call.words().back());
  const Arguments keys = call.words().subspan(1, call.size() - 2);
  if (!pop_from_first_list(call, keys, kEnd, std::nullopt))
    block_or_give_up(call, keys, Type::kList, deadline);
}

template <bool kBlocks>
void list_multi_pop(Call& call) {
  const MultiPop pop(call, kBlocks ? 2 : 1, "left", "right");
  const int64_t deadline = kBlocks ? call.to_block_deadline(call[1]) : 0;
  if (pop_from_first_list(call, pop.keys, pop.from_front ? ListEnd::kHead : ListEnd::kTail,
                          pop.count))
    return;
  if (!kBlocks) return call.reply().null_array();
  block_or_give_up(call, pop.keys, Type::kList, deadline);
}

// False if the source is missing.
bool move_between_lists(Call& call, ListEnd from, ListEnd to) {
  KeyCell source = call.open(call[1], Type::kList);
  if (!source.exists()) return false;
  std::optional<KeyCell> other;
  if (call[2] != call[1]) other.emplace(call.open(call[2], Type::kList));

  ListEditor list(source);
  const size_t index = from == ListEnd::kHead ? 0 : list.view().size() - 1;
  const std::string element(list.view().at(index).text().view());
  list.erase(index, 1);
  ListEditor(other ? *other : source).push(to, element);
  call.changed(call[2], KeyEvent::kList, list_push_event(to), 0);
  list_shrank(call, source, list_pop_event(from), 1);
  call.reply().bulk(element);
  return true;
}

void list_move(Call& call) {
  const bool has_ends = call.size() == 5;
  if (!move_between_lists(call, has_ends ? to_list_end(call[3]) : ListEnd::kTail,
                          has_ends ? to_list_end(call[4]) : ListEnd::kHead)) {
    call.reply().null();
  }
}

void list_blocking_move(Call& call) {
  const bool has_ends = call.size() == 6;
  const std::string_view from = has_ends ? call[3] : "RIGHT";
  const std::string_view to = has_ends ? call[4] : "LEFT";
  const ListEnd from_end = to_list_end(from);
  const ListEnd to_end = to_list_end(to);
  const int64_t deadline = call.to_block_deadline(call.words().back());
  if (move_between_lists(call, from_end, to_end)) {
    return has_ends ? call.log_as({"LMOVE", call[1], call[2], from, to})
                    : call.log_as({"RPOPLPUSH", call[1], call[2]});
  }
  if (!call.may_block()) return call.reply().null();
  call.block(call.words().subspan(1, 1), Type::kList, deadline);
}

void list_length(Call& call) {
  call.reply().integer(
      static_cast<int64_t>(ListView(read_collection(call, call[1], Type::kList)).size()));
}

void list_index(Call& call) {
  const std::optional<Value> value = call.read(call[1], Type::kList);
  if (!value) return call.reply().null();
  const ListView list(*value);
  const std::optional<size_t> position = list_position(to_integer(call[2]), list.size());
  if (!position) return call.reply().null();
  call.reply().bulk(list.at(*position).text());
}

void list_set(Call& call) {
  KeyCell cell = call.open(call[1], Type::kList);
  if (!cell.exists()) refuse("no such key");
  ListEditor list(cell);
  const std::optional<size_t> position = list_position(to_integer(call[2]), list.view().size());
  if (!position) refuse("index out of range");
  list.replace(*position, call[3]);
  call.changed(call[1], KeyEvent::kList, "lset");
  call.reply().ok();
}

void list_insert(Call& call) {
  const bool after = call.is(2, "after");
  if (!after && !call.is(2, "before")) refuse_syntax();
  KeyCell cell = call.open(call[1], Type::kList);
  if (!cell.exists()) return call.reply().integer(0);
  ListEditor list(cell);
  const Needle pivot(call[3]);
  size_t index = 0;
  list.view().walk(0, Direction::kForward, [&](const Element& element) {
    if (pivot.matches(element)) return false;
    ++index;
    return true;
  });
  if (index == list.view().size()) return call.reply().integer(-1);
  list.insert(index + (after ? 1 : 0), call[4]);
  call.changed(call[1], KeyEvent::kList, "linsert");
  call.reply().integer(static_cast<int64_t>(list.view().size()));
}

void list_range(Call& call) {
  const int64_t start = to_integer(call[2]);
  const int64_t stop = to_integer(call[3]);
  const ListView list(read_collection(call, call[1], Type::kList));
  const RankRange range = clamp_indexes(start, stop, list.size());
  call.reply().array(range.size());
  reply_list_run(call.reply(), list, range.first, range.size(), Direction::kForward);
}

void list_trim(Call& call) {
  const int64_t start = to_integer(call[2]);
  const int64_t stop = to_integer(call[3]);
  KeyCell cell = call.open(call[1], Type::kList);
  if (cell.exists()) {
    ListEditor list(cell);
    const size_t size = list.view().size();
    const RankRange kept = clamp_indexes(start, stop, size);
    list.erase(kept.end, size - kept.end);
    list.erase(0, kept.first);
    list_shrank(call, cell, "ltrim", size - kept.size());
  }
  call.reply().ok();
}

void list_remove(Call& call) {
  const int64_t count = to_integer(call[2]);
  const size_t most = count == 0 ? SIZE_MAX : count < 0 ? -static_cast<size_t>(count) : count;
  KeyCell cell = call.open(call[1], Type::kList);
  const size_t erased =
      ListEditor(cell).erase_equal(call[3], count < 0 ? ListEnd::kTail : ListEnd::kHead, most);
  if (erased != 0) list_shrank(call, cell, "lrem", erased);
  call.reply().integer(static_cast<int64_t>(erased));
}

void list_find(Call& call) {
  int64_t rank = 1;
  std::optional<size_t> count;
  size_t most_compared = 0;
  for (size_t i = 3; i < call.size(); i += 2) {
    if (i + 1 == call.size()) refuse_syntax();
    if (call.is(i, "rank")) {
      rank = to_integer(call[i + 1]);
      if (rank == 0) {
        refuse(
            "RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use "
            "negative to start from the end of the list");
      }
    } else if (call.is(i, "count")) {
      count = to_non_negative(call[i + 1], "COUNT can't be negative");
    } else if (call.is(i, "maxlen")) {
      most_compared = to_non_negative(call[i + 1], "MAXLEN can't be negative");
    } else {
      refuse_syntax();
    }
  }

  const ListView list(read_collection(call, call[1], Type::kList));
  const Needle needle(call[2]);
  const size_t last = list.size() - 1;
  const size_t first_wanted = rank < 0 ? -static_cast<size_t>(rank) : rank;
  size_t compared = 0;
  size_t matches = 0;
  std::vector<size_t> found;
  list.walk(rank < 0 ? last : 0, rank < 0 ? Direction::kBackward : Direction::kForward,
            [&](const Element& element) {
              if (needle.matches(element) && ++matches >= first_wanted) {
                found.push_back(rank < 0 ? last - compared : compared);
                if (found.size() == count.value_or(1)) return false;
              }
              return ++compared != most_compared;
            });
  if (count) call.reply().array(found.size());
  if (!count && found.empty()) call.reply().null();
  for (const size_t index : found) call.reply().integer(static_cast<int64_t>(index));
}

}  // namespace

CommandFamily lists_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"lpush", list_push<ListEnd::kHead>, -3, kWrite | kDenyOom | kFast, kAclList, {key_at(1, kKeyRW | kKeyInsert)}, "Adds elements at the head of a list."},
    {"rpush", list_push<ListEnd::kTail>, -3, kWrite | kDenyOom | kFast, kAclList, {key_at(1, kKeyRW | kKeyInsert)}, "Adds elements at the tail of a list."},
    {"lpushx", list_push<ListEnd::kHead, true>, -3, kWrite | kDenyOom | kFast, kAclList, {key_at(1, kKeyRW | kKeyInsert)}, "Adds elements at the head of a list that exists."},
    {"rpushx", list_push<ListEnd::kTail, true>, -3, kWrite | kDenyOom | kFast, kAclList, {key_at(1, kKeyRW | kKeyInsert)}, "Adds elements at the tail of a list that exists."},
    {"lpop", list_pop<ListEnd::kHead>, -2, kWrite | kFast, kAclList, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes elements from the head of a list."},
    {"rpop", list_pop<ListEnd::kTail>, -2, kWrite | kFast, kAclList, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes elements from the tail of a list."},
    {"blpop", list_blocking_pop<ListEnd::kHead>, -3, kWrite | kBlocking, kAclList, {keys_in(1, -2, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes the head of one of several lists, waiting if need be."},
    {"brpop", list_blocking_pop<ListEnd::kTail>, -3, kWrite | kBlocking, kAclList, {keys_in(1, -2, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes the tail of one of several lists, waiting if need be."},
    {"lmpop", list_multi_pop<false>, -4, kWrite, kAclList, {keys_counted_at(1, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes elements from the first of several lists that has any."},
    {"blmpop", list_multi_pop<true>, -5, kWrite | kBlocking, kAclList, {keys_counted_at(2, kKeyRW | kKeyAccess | kKeyDelete)}, "Takes elements from one of several lists, waiting if need be."},
    {"lmove", list_move, 5, kWrite | kDenyOom, kAclList, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete), key_at(2, kKeyRW | kKeyInsert)}, "Moves an element from an end of one list to an end of another."},
    {"rpoplpush", list_move, 3, kWrite | kDenyOom, kAclList, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete), key_at(2, kKeyRW | kKeyInsert)}, "Moves the tail of one list to the head of another."},
    {"blmove", list_blocking_move, 6, kWrite | kDenyOom | kBlocking, kAclList, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete), key_at(2, kKeyRW | kKeyInsert)}, "Moves an element between lists, waiting if need be."},
    {"brpoplpush", list_blocking_move, 4, kWrite | kDenyOom | kBlocking, kAclList, {key_at(1, kKeyRW | kKeyAccess | kKeyDelete), key_at(2, kKeyRW | kKeyInsert)}, "Moves the tail of one list to the head of another, waiting if need be."},
    {"llen", list_length, 2, kReadOnly | kFast, kAclList, {key_at(1, kKeyRO)}, "Counts the elements of a list."},
    {"lindex", list_index, 3, kReadOnly, kAclList, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the element at an index."},
    {"lset", list_set, 4, kWrite | kDenyOom, kAclList, {key_at(1, kKeyRW | kKeyUpdate)}, "Replaces the element at an index."},
    {"linsert", list_insert, 5, kWrite | kDenyOom, kAclList, {key_at(1, kKeyRW | kKeyInsert)}, "Adds an element next to another."},
    {"lrange", list_range, 4, kReadOnly, kAclList, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the elements between two indexes."},
    {"ltrim", list_trim, 4, kWrite, kAclList, {key_at(1, kKeyRW | kKeyDelete)}, "Keeps only the elements between two indexes."},
    {"lrem", list_remove, 4, kWrite, kAclList, {key_at(1, kKeyRW | kKeyDelete)}, "Removes elements that equal a value."},
    {"lpos", list_find, -3, kReadOnly, kAclList, {key_at(1, kKeyRO | kKeyAccess)}, "Gives the indexes of elements that equal a value."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
