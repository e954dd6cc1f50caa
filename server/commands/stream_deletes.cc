// XDELEX and XACKDEL, which delete entries with regard to the groups, and XNACK.

#include <fmt/core.h>

#include <vector>

#include "server/commands/data_commands.h"
#include "server/commands/support/stream_access.h"

namespace cowbell {
namespace {

enum DeletionOutcome : int8_t { kNoSuchEntry = -1, kEntryDeleted = 1, kStillReferenced = 2 };

struct DeletionOptions {
  DeletionOptions(const Call& call, size_t first) {
    std::optional<ReferencePolicy> named;
    for (size_t i = first; i < call.size(); ++i) {
      if (!named && (named = reference_policy_at(call, i))) continue;
      if (!call.is(i, "ids") || i + 1 == call.size()) refuse_syntax();
      const size_t count =
          to_integer_in(call[++i], 1, INT64_MAX, "Number of IDs must be a positive integer");
      if (count >= call.size() - i)
        refuse("The `numids` parameter must match the number of arguments");
      id_words = call.words().subspan(i + 1, count);
      i += count;
    }
    if (id_words.empty()) refuse("IDS option is required");
    policy = named.value_or(ReferencePolicy::kKeep);
  }

  ReferencePolicy policy;
  Arguments id_words;
};

std::vector<StreamId> to_stream_ids(Arguments words) {
  std::vector<StreamId> ids;
  for (const std::string_view word : words) ids.push_back(to_stream_id(word));
  return ids;
}

// Both are logged as XACK and XDEL, which every server knows.
template <bool kAcknowledges>
void stream_delete_with_policy(Call& call) {
  const Entry* entry = kAcknowledges ? call.read(call[1]) : call.database().find(call[1]);
  if (entry != nullptr && entry->type() != Type::kStream) refuse_wrong_type();
  const DeletionOptions options(call, kAcknowledges ? 3 : 2);
  Reply& reply = call.reply();
  reply.array(options.id_words.size());
  if (entry == nullptr ||
      (kAcknowledges && find_stream_group(entry->value(), call[2]) == nullptr)) {
    for (size_t i = 0; i < options.id_words.size(); ++i) reply.integer(kNoSuchEntry);
    return;
  }
  const std::vector<StreamId> ids = to_stream_ids(options.id_words);

  KeyCell cell(call.database(), call[1], call.database().peek(call[1]));
  StreamEditor stream(cell);
  std::vector<StreamId> acknowledged;
  std::vector<StreamId> erased;
  for (const StreamId id : ids) {
    if (kAcknowledges) {
      if (!stream.edit_group(call[2])->acknowledge(id)) {
        reply.integer(kNoSuchEntry);
        continue;
      }
      acknowledged.push_back(id);
    }
    if (options.policy == ReferencePolicy::kRespect && is_referenced(stream.view(), id)) {
      reply.integer(kStillReferenced);
      continue;
    }
    const bool existed = stream.erase(id);
    if (existed) erased.push_back(id);
    reply.integer(existed || kAcknowledges ? kEntryDeleted : kNoSuchEntry);
  }
  if (!acknowledged.empty()) call.changed_everything(acknowledged.size());
  log_with_ids(call, {"XACK", call[1], call[2]}, acknowledged);
  if (options.policy == ReferencePolicy::kDelete)
    drop_references(call, stream, kAcknowledges ? acknowledged : ids);
  if (!erased.empty()) call.changed(call[1], KeyEvent::kStream, "xdel", erased.size());
  log_with_ids(call, {"XDEL", call[1]}, erased);
}

struct ReleaseOptions {
  explicit ReleaseOptions(const Call& call) : forgives(call.is(3, "silent")) {
    if (!forgives && !call.is(3, "fail") && !call.is(3, "fatal"))
      refuse("mode must be SILENT, FAIL, or FATAL");
    if (call.is(3, "fatal")) deliveries = INT64_MAX;
    for (size_t i = 4; i < call.size(); ++i) {
      const bool has_value = i + 1 < call.size();
      if (has_value && call.is(i, "ids")) {
        const size_t count =
            to_integer_in(call[++i], 1, INT32_MAX, "numids must be a positive integer");
        if (count >= call.size() - i) refuse("number of IDs doesn't match numids");
        id_words = call.words().subspan(i + 1, count);
        i += count;
      } else if (has_value && call.is(i, "retrycount")) {
        deliveries = to_integer(call[++i]);
        if (*deliveries < 0) refuse("Invalid RETRYCOUNT value, must be >= 0");
      } else if (call.is(i, "force")) {
        forces = true;
      } else {
        refuse(fmt::format("Unrecognized XNACK option '{}'", call[i]));
      }
    }
    if (id_words.empty()) refuse("syntax error, expected IDS keyword");
  }

  bool forgives;  // The latest delivery does not count.
  bool forces = false;
  std::optional<int64_t> deliveries;
  Arguments id_words;
};

void stream_release(Call& call) {
  KeyCell cell = call.open(call[1], Type::kStream);
  if (!cell.exists() || find_stream_group(cell.value(), call[2]) == nullptr)
    refuse_missing_key_or_group(call[1], call[2]);
  const ReleaseOptions options(call);
  const std::vector<StreamId> ids = to_stream_ids(options.id_words);

  StreamEditor stream(cell);
  GroupEditor group = stream.edit_group(call[2]).value();
  int64_t released = 0;
  for (const StreamId id : ids) {
    const PendingEntry* pending = group.group().find_pending(id);
    if (pending == nullptr && !(options.forces && stream.view().find(id))) continue;
    const uint64_t before = pending != nullptr ? pending->deliveries : 0;
    group.release(
        id, options.deliveries.value_or(options.forgives && before != 0 ? before - 1 : before));
    ++released;
  }
  if (released != 0) {
    call.changed_everything(released);
    call.wake_waiters_at(call[1], call.now_ms());
  }
  call.reply().integer(released);
}

}  // namespace

CommandFamily stream_deletes_commands() {
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xackdel", stream_delete_with_policy<true>, -6, kWrite | kFast, kAclStream, {key_at(1, kKeyRW | kKeyUpdate | kKeyDelete)}, "Acknowledges entries and deletes them."},
    {"xdelex", stream_delete_with_policy<false>, -5, kWrite | kFast, kAclStream, {key_at(1, kKeyRW | kKeyDelete)}, "Deletes entries, with a choice of what that means for groups."},
    {"xnack", stream_release, -7, kWrite | kFast, kAclStream, {key_at(1, kKeyRW | kKeyUpdate)}, "Gives pending entries back, for any consumer to claim at once."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
