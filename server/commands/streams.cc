// A stream's entries: adding, trimming, deleting and reading ranges.

#include <algorithm>
#include <vector>

#include "server/commands/support/digests.h"
#include "server/commands/support/stream_access.h"
#include "server/commands/support/stream_trimming.h"
#include "server/core/client.h"
#include "server/core/command.h"
#include "server/store/types/encoding_limits.h"

namespace cowbell {
namespace {

// The ID that XADD is asked for: "*", "ms-*" or a whole one.
class WantedId {
 public:
  explicit WantedId(std::string_view word) {
    if (word == "*") return;
    picks_sequence_ = word.ends_with("-*") && word.find('-') == word.size() - 2;
    id_ = to_stream_id(picks_sequence_ ? word.substr(0, word.size() - 2) : word);
  }

  bool is_given() const { return id_ && !picks_sequence_; }
  bool is_zero() const { return id_ == StreamId() && !picks_sequence_; }

  StreamId after(StreamId last, int64_t now_ms) const {
    const std::optional<StreamId> next = last.next();
    if (!next) refuse("The stream has exhausted the last possible ID, unable to add more items");
    if (!id_) return std::max(*next, StreamId{static_cast<uint64_t>(now_ms), 0});
    if (picks_sequence_ && id_->ms == next->ms) return *next;
    if (*id_ < *next)
      refuse("The ID specified in XADD is equal or smaller than the target stream top item");
    return *id_;
  }

 private:
  std::optional<StreamId> id_;
  bool picks_sequence_ = false;
};

// Answers an XADD whose message the stream has had before, and otherwise returns false.
bool answer_duplicate(Call& call, KeyCell& cell, const TrimOptions::Origin& origin) {
  if (!cell.exists()) return false;
  const std::optional<StreamId> id =
      StreamView(cell.value()).idempotence().find(origin.producer, *origin.message, call.now_ms());
  // A Redis primary passes duplicates on with their "*", and has decided that they are.
  if (!id && !call.client().is_replayed()) return false;
  ++StreamEditor(cell).idempotence().counters.duplicates;
  reply_stream_id(call.reply(), id.value_or(StreamId()));
  return true;
}

void stream_add(Call& call) {
  TrimOptions options(call, true);
  const std::string_view id_word = options.end < call.size() ? call[options.end] : "*";
  const WantedId wanted(id_word);
  if (options.origin && id_word != "*" && !call.client().is_replayed())
    refuse("syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs");
  options.settle(call, false);
  const Arguments fields = call.words().subspan(std::min(options.end + 1, call.size()));
  if (fields.empty() || fields.size() % 2 != 0) call.refuse_arity();
  if (wanted.is_zero()) refuse("The ID specified in XADD must be greater than 0-0");

  KeyCell cell = call.open(call[1], Type::kStream);
  if (!cell.exists() && !options.creates) return call.reply().null();
  std::optional<TrimOptions::Origin> origin = options.origin;
  const std::string digest = origin && !origin->message ? digest_of_message(fields) : "";
  if (!digest.empty()) origin->message = digest;
  if (origin && id_word == "*" && answer_duplicate(call, cell, *origin)) return;
  const StreamId id = wanted.after(
      cell.exists() ? StreamView(cell.value()).history().last_id : StreamId(), call.now_ms());
  size_t bytes = 0;
  for (const std::string_view word : fields) bytes += word.size();
  if (bytes > Listpack::kMaxBytes) refuse("Elements are too large to be stored");

  StreamEditor stream(cell);
  stream.append(id, fields);
  if (origin) {
    StreamIdempotence& idempotence = idempotence_of(call, stream);
    idempotence.forget_some(stream.account(), call.now_ms());
    idempotence.remember(stream.account(), origin->producer, *origin->message, id);
    ++idempotence.counters.added;
  }
  call.changed(call[1], KeyEvent::kStream, "xadd");
  if (options.keeps_references()) options.trim(call, stream);

  const std::string id_text = id.text();
  const std::vector<std::string> head = options.logged_words(call, stream.view());
  std::vector<std::string_view> effect;
  effect.reserve(head.size() + fields.size() + 4);
  effect.assign(head.begin(), head.end());
  if (origin) effect.insert(effect.end(), {"IDMP", origin->producer, *origin->message});
  effect.push_back(wanted.is_given() ? id_word : std::string_view(id_text));
  effect.insert(effect.end(), fields.begin(), fields.end());
  call.log_as(effect);
  if (!options.keeps_references()) options.trim(call, stream);
  call.reply().bulk(id_text);
}

void stream_trim(Call& call) {
  TrimOptions options(call, false);
  options.settle(call, true);
  KeyCell cell = call.open(call[1], Type::kStream);
  if (!cell.exists()) return call.reply().integer(0);
  StreamEditor stream(cell);
  const size_t erased = options.trim(call, stream);
  if (erased != 0 && options.keeps_references()) {
    const std::vector<std::string> effect = options.logged_words(call, stream.view());
    call.log_as(std::vector<std::string_view>(effect.begin(), effect.end()));
  }
  call.reply().integer(static_cast<int64_t>(erased));
}

void stream_delete(Call& call) {
  KeyCell cell = call.open(call[1], Type::kStream);
  if (!cell.exists()) return call.reply().integer(0);
  std::vector<StreamId> ids;
  for (const std::string_view word : call.words().subspan(2)) ids.push_back(to_stream_id(word));
  StreamEditor stream(cell);
  int64_t erased = 0;
  for (const StreamId id : ids) erased += stream.erase(id) ? 1 : 0;
  if (erased != 0) call.changed(call[1], KeyEvent::kStream, "xdel", erased);
  call.reply().integer(erased);
}

void stream_set_id(Call& call) {
  const StreamId last_id = to_stream_id(call[2]);
  std::optional<uint64_t> added;
  StreamId deleted;
  for (size_t i = 3; i < call.size(); i += 2) {
    if (i + 1 < call.size() && call.is(i, "entriesadded")) {
      const int64_t number = to_integer(call[i + 1]);
      if (number < 0) refuse("entries_added must be positive");
      added = number;
    } else if (i + 1 < call.size() && call.is(i, "maxdeletedid")) {
      deleted = to_stream_id(call[i + 1]);
      // A rewritten log may hold such a pair, since the last ID can also be set back by itself.
      if (last_id < deleted && !call.client().is_replayed())
        refuse("The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
    } else {
      refuse_syntax();
    }
  }
  KeyCell cell = call.open(call[1], Type::kStream);
  if (!cell.exists()) refuse("no such key");
  const StreamView stream(cell.value());
  // Redis 7.0 allows it, so its files and its stream may. Newer replicas would skip it.
  if (last_id < stream.history().max_deleted_id && !call.client().is_replayed())
    refuse("The ID specified in XSETID is smaller than current max_deleted_entry_id");
  if (stream.size() != 0 && last_id < stream.blocks().back().last_live)
    refuse("The ID specified in XSETID is smaller than the target stream top item");
  if (added && *added < stream.size())
    refuse("The entries_added specified in XSETID is smaller than the target stream length");

  const StreamHistory old = stream.history();
  StreamEditor(cell).set_history({last_id, deleted != StreamId() ? deleted : old.max_deleted_id,
                                  added.value_or(old.entries_added)});
  // As in Redis, it breaks no WATCH, just like a change to a group.
  stream_group_changed(call, call[1], "xsetid");
  call.reply().ok();
}

void stream_length(Call& call) {
  const std::optional<Value> value = call.read(call[1], Type::kStream);
  call.reply().integer(value ? static_cast<int64_t>(StreamView(*value).size()) : 0);
}

template <Direction kDirection>
void stream_range(Call& call) {
  constexpr bool kForward = kDirection == Direction::kForward;
  const StreamId first = to_range_start(call[kForward ? 2 : 3]);
  const StreamId last = to_range_end(call[kForward ? 3 : 2]);
  int64_t most = INT64_MAX;
  for (size_t i = 4; i < call.size(); i += 2) {
    if (!call.is(i, "count") || i + 1 == call.size()) refuse_syntax();
    most = to_integer(call[i + 1]);
  }
  const std::optional<Value> value = call.read(call[1], Type::kStream);
  if (!value) return call.reply().array(0);
  if (most <= 0) return call.reply().null_array();
  reply_stream_range(call.reply(), StreamView(*value), first, last, most, kDirection);
}

}  // namespace

CommandFamily streams_commands() {
  constexpr KeySpec kReads = key_at(1, kKeyRO | kKeyAccess);
  constexpr KeySpec kUpdates = key_at(1, kKeyRW | kKeyUpdate);
  constexpr KeySpec kShrinks = key_at(1, kKeyRW | kKeyDelete);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xadd", stream_add, -5, kWrite | kDenyOom | kFast, kAclStream, {kUpdates}, "Adds an entry to a stream."},
    {"xdel", stream_delete, -3, kWrite | kFast, kAclStream, {kShrinks}, "Deletes entries of a stream."},
    {"xlen", stream_length, 2, kReadOnly | kFast, kAclStream, {key_at(1, kKeyRO)}, "Counts a stream's entries."},
    {"xrange", stream_range<Direction::kForward>, -4, kReadOnly, kAclStream, {kReads}, "Gives the entries between two IDs."},
    {"xrevrange", stream_range<Direction::kBackward>, -4, kReadOnly, kAclStream, {kReads}, "Gives the entries between two IDs, newest first."},
    {"xsetid", stream_set_id, -3, kWrite | kDenyOom | kFast, kAclStream, {kUpdates}, "Sets a stream's last ID and counters."},
    {"xtrim", stream_trim, -4, kWrite, kAclStream, {kShrinks}, "Deletes a stream's oldest entries."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
