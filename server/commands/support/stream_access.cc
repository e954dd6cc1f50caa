#include "server/commands/support/stream_access.h"
#include "server/config/settings.h"

#include <fmt/core.h>

#include <algorithm>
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

void reply_stream_entry(Reply& reply, const StreamEntry& entry, size_t more) {
  reply.array(2 + more);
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

std::optional<ReferencePolicy> reference_policy_at(const Call& call, size_t index) {
  if (call.is(index, "keepref")) return ReferencePolicy::kKeep;
  if (call.is(index, "delref")) return ReferencePolicy::kDelete;
  return call.is(index, "acked") ? std::optional(ReferencePolicy::kRespect) : std::nullopt;
}

bool is_referenced(const StreamView& stream, StreamId id) {
  bool referenced = false;
  stream.groups().walk(0, Direction::kForward, [&](const StreamGroup& group) {
    referenced = group.position.last_delivered < id || group.find_pending(id) != nullptr;
    return !referenced;
  });
  return referenced;
}

void drop_references(Call& call, StreamEditor& stream, std::span<const StreamId> ids) {
  for (size_t rank = 0; !ids.empty() && rank < stream.view().groups().size(); ++rank) {
    const std::string name(stream.view().groups()[rank].name());
    GroupEditor group = stream.edit_group(name).value();
    std::vector<StreamId> dropped;
    for (const StreamId id : ids) {
      if (group.acknowledge(id)) dropped.push_back(id);
    }
    if (!dropped.empty()) call.changed_everything(dropped.size());
    log_with_ids(call, {"XACK", call[1], name}, dropped);
  }
}

void log_with_ids(Call& call, std::initializer_list<std::string_view> words,
                  std::span<const StreamId> ids) {
  if (ids.empty()) return;
  std::vector<std::string> texts;
  for (const StreamId id : ids) texts.push_back(id.text());
  std::vector<std::string_view> effect(words);
  effect.insert(effect.end(), texts.begin(), texts.end());
  call.log_as(effect);
}

int64_t idle_ms_since(const Call& call, int64_t unix_ms) {
  return call.now_ms() - std::clamp<int64_t>(unix_ms, 0, call.now_ms());
}

StreamIdempotence& idempotence_of(const Call& call, StreamEditor& stream) {
  StreamIdempotence& idempotence = stream.idempotence();
  const CommandSettings& settings = call.settings().commands;
  if (!idempotence.in_use())
    idempotence.limits = {settings.stream_idmp_duration, settings.stream_idmp_maxsize};
  return idempotence;
}

ConsumerSession::ConsumerSession(Call& call, std::string_view key, std::string_view group,
                                 std::string_view consumer)
    : call_(call),
      cell_(call.database(), key, call.database().peek(key)),
      editor_(cell_),
      group_(editor_.edit_group(group).value()),
      consumer_(consumer),
      is_unlogged_(group_.see_consumer(consumer, call.now_ms())) {
  if (is_unlogged_) stream_group_changed(call, key, "xgroup-createconsumer");
}

void ConsumerSession::finish() {
  if (std::exchange(is_unlogged_, false))
    call_.log_as({"XGROUP", "CREATECONSUMER", cell_.key(), group().name(), consumer_});
}

void ConsumerSession::deliver(StreamId id, int64_t delivered_ms, uint64_t deliveries) {
  group_.assign(id, consumer_, delivered_ms, deliveries);
  is_unlogged_ = false;
  call_.changed_everything(1);
  call_.log_as({"XCLAIM", cell_.key(), group().name(), consumer_, "0", id.text(), "TIME",
                NumberText(delivered_ms), "RETRYCOUNT",
                NumberText(static_cast<int64_t>(deliveries)), "FORCE", "JUSTID", "LASTID",
                group().position.last_delivered.text()});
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
