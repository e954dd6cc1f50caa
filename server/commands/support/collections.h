#pragma once

// What the commands of lists, sets, sorted sets and hashes share.

#include <string>
#include <unordered_set>

#include "common/random.h"
#include "server/core/call.h"
#include "server/store/types/sorted_set.h"

namespace cowbell {

// A missing key reads as the empty value of its type.
inline Value read_collection(const Call& call, std::string_view key, Type type) {
  return call.read(key, type).value_or(Value{type});
}

// Replaces a key of any type with a result of that size, or deletes it if that is 0.
void store_collection(Call& call, std::string_view key, DetachedValue& result, size_t size,
                      KeyEvent kind, std::string_view event);

// Logs the list or sorted set that a key now holds, in place of the command that made it.
void log_as_stored(Call& call, std::string_view key);

// An inclusive range whose negative ends count from the back, cut down to what exists.
RankRange clamp_indexes(int64_t start, int64_t stop, size_t size);

// In a blocking command's second run, only the key that woke it.
class CandidateKeys {
 public:
  CandidateKeys(const Call& call, Arguments keys) : ready_(call.ready_key()), keys_(keys) {}

  const std::string_view* begin() const { return ready_ ? &*ready_ : keys_.data(); }
  const std::string_view* end() const { return begin() + (ready_ ? 1 : keys_.size()); }

 private:
  std::optional<std::string_view> ready_;
  Arguments keys_;
};

// Blocks, or where that is not allowed, answers as a timeout would.
void block_or_give_up(Call& call, Arguments keys, Type type, int64_t deadline_ms);

// The arguments of LMPOP, ZMPOP and their blocking forms, from the number of keys on.
struct MultiPop {
  MultiPop(const Call& call, size_t first, std::string_view front_word, std::string_view back_word);

  Arguments keys;
  bool from_front;
  size_t count = 1;
};

// The count of HRANDFIELD, SRANDMEMBER or ZRANDMEMBER, and the option that asks for pairs.
struct RandomCount {
  explicit RandomCount(const Call& call, std::string_view pairs_option = {});

  size_t among(size_t size) const { return size == 0 || !repeats ? std::min(count, size) : count; }

  size_t count;
  bool repeats;
  bool pairs = false;
};

// Starts an array of single things, or of pairs, which RESP3 nests and RESP2 lays side by side.
void begin_listing(Reply& reply, size_t size, bool pairs);
inline void begin_listed_pair(Reply& reply) {
  if (reply.resp3()) reply.array(2);
}

// Visits `count` different elements of a view, at most all, with every choice equally likely.
template <typename View, typename NameOf, typename Visitor>
void pick_distinct(const View& view, Random& random, size_t count, NameOf name_of, Visitor visit) {
  size_t left = view.size();
  if (count * 8 > left) {
    return view.for_each([&](const auto& element) {
      if (random.below(left--) >= count) return;
      --count;
      visit(element);
    });
  }
  for (std::unordered_set<std::string> picked; picked.size() < count;) {
    view.pick(random, [&](const auto& element) {
      if (picked.emplace(name_of(element)).second) visit(element);
    });
  }
}

// Replies with an array, whose elements `reply_with` writes.
template <typename View, typename NameOf, typename Visitor>
void reply_random(Call& call, const View& view, RandomCount wanted, NameOf name_of,
                  Visitor reply_with) {
  Random& random = call.context().random;
  const size_t count = wanted.among(view.size());
  begin_listing(call.reply(), count, wanted.pairs);
  if (!wanted.repeats) return pick_distinct(view, random, count, name_of, reply_with);
  for (size_t left = count; left > 0 && !call.reply().overflowed(); --left)
    view.pick(random, reply_with);
}

// What a scan of a missing key gives, whatever its options.
void reply_finished_scan(Reply& reply);

}  // namespace cowbell
