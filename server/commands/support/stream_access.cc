#include "server/commands/support/stream_access.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

namespace cowbell {
namespace {

// Redis takes whatever strtoull does, short of a plain negative number.
std::optional<uint64_t> parse_stream_id_part(std::string_view text) {
  if (const std::optional<int64_t> number = parse_int64(text))
    return *number >= 0 ? std::optional<uint64_t>(*number) : std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const uint64_t number = std::strtoull(terminated.c_str(), &end, 10);
  if (errno != 0 || end == terminated.c_str() || *end != '\0') return std::nullopt;
  return number;
}

bool is_exclusive_bound(std::string_view word) { return word.size() > 1 && word[0] == '('; }

}  // namespace

std::optional<StreamId> parse_stream_id(std::string_view word, uint64_t missing_sequence) {
  constexpr size_t kLongestId = 127;
  if (word.size() > kLongestId) return std::nullopt;
  const size_t dash = word.find('-');
  const std::optional<uint64_t> ms = parse_stream_id_part(word.substr(0, dash));
  const std::optional<uint64_t> sequence = dash == std::string_view::npos
                                               ? missing_sequence
                                               : parse_stream_id_part(word.substr(dash + 1));
  if (!ms || !sequence) return std::nullopt;
  return StreamId{*ms, *sequence};
}

StreamId to_stream_id(std::string_view word, uint64_t missing_sequence) {
  const std::optional<StreamId> id = parse_stream_id(word, missing_sequence);
  if (!id) refuse("Invalid stream ID specified as stream command argument");
  return *id;
}

StreamId to_stream_bound(std::string_view word, uint64_t missing_sequence) {
  if (word == "-") return {};
  return word == "+" ? StreamId::max() : to_stream_id(word, missing_sequence);
}

StreamId to_range_start(std::string_view word) {
  if (!is_exclusive_bound(word)) return to_stream_bound(word);
  const std::optional<StreamId> start = to_stream_id(word.substr(1)).next();
  if (!start) refuse("invalid start ID for the interval");
  return *start;
}

StreamId to_range_end(std::string_view word) {
  if (!is_exclusive_bound(word)) return to_stream_bound(word, UINT64_MAX);
  const std::optional<StreamId> end = to_stream_id(word.substr(1), UINT64_MAX).previous();
  if (!end) refuse("invalid end ID for the interval");
  return *end;
}

void reply_stream_id(Reply& reply, StreamId id) { reply.bulk(id.text()); }

void reply_stream_entry(Reply& reply, const StreamEntry& entry) {
  reply.array(2);
  reply_stream_id(reply, entry.id);
  reply.array(2 * entry.field_count);
  entry.for_each_word([&](std::string_view word) { reply.bulk(word); });
}

void reply_stream_range(Reply& reply, const StreamView& stream, StreamId first, StreamId last,
                        size_t most, Direction direction) {
  const Reply::Deferred start = reply.defer();
  size_t count = 0;
  stream.walk(first, last, direction, [&](const StreamEntry& entry) {
    reply_stream_entry(reply, entry);
    return ++count < most;
  });
  reply.finish(start, count);
}

const StreamGroup* find_stream_group(const std::optional<Value>& stream, std::string_view name) {
  return stream ? find_by_name(StreamView(*stream).groups(), name) : nullptr;
}

void refuse_missing_group(std::string_view key, std::string_view group) {
  refuse_with_code(
      fmt::format("NOGROUP No such consumer group '{}' for key name '{}'", group, key));
}

void refuse_missing_key_or_group(std::string_view key, std::string_view group,
                                 std::string_view where) {
  refuse_with_code(
      fmt::format("NOGROUP No such key '{}' or consumer group '{}'{}", key, group, where));
}

void stream_group_changed(Call& call, std::string_view key, std::string_view event) {
  call.changed_unwatched(key, KeyEvent::kStream, event);
}

ConsumerSession::ConsumerSession(Call& call, std::string_view key, std::string_view group,
                                 std::string_view consumer)
    : call_(call),
      cell_(call.database(), key, call.database().peek(key)),
      editor_(cell_),
      group_(editor_.edit_group(group).value()),
      consumer_(consumer) {}

void ConsumerSession::attend() {
  if (std::exchange(attended_, true) || !group_.see_consumer(consumer_, call_.now_ms())) return;
  stream_group_changed(call_, cell_.key(), "xgroup-createconsumer");
  call_.log_as({"XGROUP", "CREATECONSUMER", cell_.key(), group().name(), consumer_});
}

void ConsumerSession::deliver(std::span<const StreamId> ids, int64_t delivered_ms,
                              uint64_t deliveries) {
  if (ids.empty()) return;
  attend();
  std::vector<std::string> texts;
  for (const StreamId id : ids) {
    group_.assign(id, consumer_, delivered_ms, deliveries);
    texts.push_back(id.text());
  }
  const NumberText time(delivered_ms);
  const NumberText count(static_cast<int64_t>(deliveries));
  std::vector<std::string_view> effect{"XCLAIM", cell_.key(), group().name(), consumer_, "0"};
  effect.insert(effect.end(), texts.begin(), texts.end());
  effect.insert(effect.end(), {"TIME", time, "RETRYCOUNT", count, "FORCE", "JUSTID"});
  call_.changed_everything(ids.size());
  call_.log_as(effect);
}

void ConsumerSession::forget(StreamId id) {
  group_.acknowledge(id);
  call_.changed_everything(1);
  call_.log_as({"XACK", cell_.key(), group().name(), id.text()});
}

void ConsumerSession::move_to(GroupPosition position) {
  group_.set_position(position);
  call_.changed_everything(1);
  call_.log_as({"XGROUP", "SETID", cell_.key(), group().name(), position.last_delivered.text(),
                "ENTRIESREAD", NumberText(position.entries_read)});
}

}  // namespace cowbell
