#include "server/commands/support/collections.h"

#include <algorithm>
#include <vector>

#include "server/store/types/list.h"

namespace cowbell {

void store_collection(Call& call, std::string_view key, DetachedValue& result, size_t size,
                      KeyEvent kind, std::string_view event) {
  if (size != 0) {
    call.replacing(call.database(), key, result.value().type);
    call.database().put(key, result.release());
    call.changed(key, kind, event);
  } else if (call.remove(key)) {
    call.changed_everything(1);
  }
  call.reply().integer(static_cast<int64_t>(size));
}

void log_as_stored(Call& call, std::string_view key) {
  constexpr size_t kWordsPerCommand = 1024;
  const Value value = call.database().peek(key)->value();
  call.log_as({"DEL", key});
  std::vector<std::string> words{value.type == Type::kList ? "RPUSH" : "ZADD", std::string(key)};
  const auto log_words = [&] {
    if (words.size() > 2) call.log_as(std::vector<std::string_view>(words.begin(), words.end()));
    words.resize(2);
  };
  const auto add_word = [&](std::string_view word) {
    words.emplace_back(word);
    if (words.size() == kWordsPerCommand) log_words();
  };
  if (value.type == Type::kList) {
    ListView(value).for_each(add_word);
  } else {
    SortedSetView(value).for_each([&](const ScoredMember& scored) {
      add_word(NumberText(scored.score));
      add_word(scored.member);
    });
  }
  log_words();
}

RankRange clamp_indexes(int64_t start, int64_t stop, size_t size) {
  const auto length = static_cast<int64_t>(size);
  if (start < 0) start = std::max<int64_t>(start + length, 0);
  stop = stop < 0 ? stop + length : std::min(stop, length - 1);
  if (start > stop) return {};
  return {static_cast<size_t>(start), static_cast<size_t>(stop) + 1};
}

void block_or_give_up(Call& call, Arguments keys, Type type, int64_t deadline_ms) {
  if (!call.may_block()) return call.reply().null_array();
  call.block(keys, type, deadline_ms);
}

MultiPop::MultiPop(const Call& call, size_t first, std::string_view front_word,
                   std::string_view back_word) {
  const size_t key_count =
      to_integer_in(call[first], 1, INT64_MAX, "numkeys should be greater than 0");
  size_t next = first + 1 + key_count;
  from_front = call.is(next, front_word);
  if (!from_front && !call.is(next, back_word)) refuse_syntax();
  keys = call.words().subspan(first + 1, key_count);
  if (call.is(++next, "count") && next + 1 < call.size()) {
    count = to_integer_in(call[next + 1], 1, INT64_MAX, "count should be greater than 0");
    next += 2;
  }
  if (next != call.size()) refuse_syntax();
}

RandomCount::RandomCount(const Call& call, std::string_view pairs_option) {
  const int64_t number = to_integer_in(call[2], -INT64_MAX, INT64_MAX);
  repeats = number < 0;
  count = repeats ? -number : number;
  if (call.size() == 3) return;
  pairs = call.size() == 4 && call.is(3, pairs_option);
  if (!pairs) refuse_syntax();
  if (count > INT64_MAX / 2) refuse("value is out of range");
}

void begin_listing(Reply& reply, size_t size, bool pairs) {
  reply.array(pairs && !reply.resp3() ? 2 * size : size);
}

void reply_finished_scan(Reply& reply) {
  reply.array(2);
  reply.bulk("0");
  reply.array(0);
}

}  // namespace cowbell
