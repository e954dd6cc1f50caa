// XGROUP: a stream's groups and their consumers.

#include <algorithm>
#include "common/numbers.h"
#include "server/commands/support/stream_access.h"
#include "server/core/client.h"
#include "server/core/help.h"

namespace cowbell {
namespace {

struct GroupOptions {
  GroupOptions(const Call& call, bool may_make_stream) {
    for (size_t i = 5; i < call.size(); ++i) {
      if (may_make_stream && call.is(i, "mkstream")) {
        makes_stream = true;
      } else if (call.is(i, "entriesread") && i + 1 < call.size()) {
        entries_read = to_integer(call[entries_read_at = ++i]);
        // A count that has wrapped around comes back from the log.
        if (entries_read < GroupPosition::kUnknown && !call.client().is_replayed())
          refuse("value for ENTRIESREAD must be positive or -1");
      } else {
        call.refuse_subcommand_syntax();
      }
    }
  }

  bool makes_stream = false;
  int64_t entries_read = GroupPosition::kUnknown;
  size_t entries_read_at = 0;
};

KeyCell open_stream_of_group(const Call& call, bool may_be_missing = false) {
  KeyCell cell = call.open(call[2], Type::kStream);
  if (cell.exists() || may_be_missing) return cell;
  refuse(
      "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use "
      "the MKSTREAM option to create an empty stream automatically.");
}

GroupEditor edit_named_group(const Call& call, KeyCell& cell) {
  std::optional<GroupEditor> group = StreamEditor(cell).edit_group(call[3]);
  if (!group) refuse_missing_group(call[2], call[3]);
  return *group;
}

StreamId last_id_in(const KeyCell& cell) {
  return cell.exists() ? StreamView(cell.value()).history().last_id : StreamId();
}

// A group cannot have read more than the stream has had. What is logged is the count as it became.
int64_t settle_entries_read(const Call& call, const KeyCell& cell, const GroupOptions& options) {
  if (call.client().is_replayed() || options.entries_read < 0) return options.entries_read;
  const uint64_t added = cell.exists() ? StreamView(cell.value()).history().entries_added : 0;
  return int64_t(std::min<uint64_t>(options.entries_read, added));
}

void log_entries_read(Call& call, const GroupOptions& options, int64_t entries_read) {
  if (entries_read == options.entries_read) return;
  const NumberText count(entries_read);
  std::vector<std::string_view> effect(call.words().begin(), call.words().end());
  effect[options.entries_read_at] = count;
  call.log_as(effect);
}

void group_create(Call& call) {
  const GroupOptions options(call, true);
  KeyCell cell = open_stream_of_group(call, options.makes_stream);
  if (call.size() > 8) call.refuse_subcommand_syntax();
  const StreamId id = call[4] == "$" ? last_id_in(cell) : to_stream_id(call[4]);
  const bool existed = cell.exists();
  const int64_t entries_read = settle_entries_read(call, cell, options);
  if (!StreamEditor(cell).add_group(call[3], {id, entries_read}))
    refuse_with_code("BUSYGROUP Consumer Group name already exists");
  log_entries_read(call, options, entries_read);
  if (existed) {
    stream_group_changed(call, call[2], "xgroup-create");
  } else {
    call.changed(call[2], KeyEvent::kStream, "xgroup-create");
  }
  call.reply().ok();
}

void group_set_id(Call& call) {
  const GroupOptions options(call, false);
  KeyCell cell = open_stream_of_group(call);
  GroupEditor group = edit_named_group(call, cell);
  if (call.size() > 7) call.refuse_subcommand_syntax();
  const int64_t entries_read = settle_entries_read(call, cell, options);
  group.set_position({call[4] == "$" ? last_id_in(cell) : to_stream_bound(call[4]), entries_read});
  log_entries_read(call, options, entries_read);
  stream_group_changed(call, call[2], "xgroup-setid");
  call.reply().ok();
}

void group_destroy(Call& call) {
  KeyCell cell = open_stream_of_group(call);
  const bool erased = StreamEditor(cell).erase_group(call[3]);
  if (erased) stream_group_changed(call, call[2], "xgroup-destroy");
  call.reply().integer(erased ? 1 : 0);
}

void group_create_consumer(Call& call) {
  KeyCell cell = open_stream_of_group(call);
  GroupEditor group = edit_named_group(call, cell);
  if (group.group().find_consumer(call[4]) != nullptr) return call.reply().integer(0);
  group.see_consumer(call[4], call.now_ms());
  stream_group_changed(call, call[2], "xgroup-createconsumer");
  call.reply().integer(1);
}

void group_delete_consumer(Call& call) {
  KeyCell cell = open_stream_of_group(call);
  const std::optional<size_t> pending = edit_named_group(call, cell).erase_consumer(call[4]);
  if (pending) stream_group_changed(call, call[2], "xgroup-delconsumer");
  call.reply().integer(static_cast<int64_t>(pending.value_or(0)));
}

}  // namespace

CommandFamily stream_groups_commands() {
  constexpr KeySpec kInserts = key_at(2, kKeyRW | kKeyInsert);
  constexpr KeySpec kDeletes = key_at(2, kKeyRW | kKeyDelete);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"xgroup", nullptr, -2, 0, 0, {}, "Manages a stream's consumer groups."},
    {"xgroup|create", group_create, -5, kWrite | kDenyOom, kAclStream, {kInserts}, "Creates a consumer group."},
    {"xgroup|createconsumer", group_create_consumer, 5, kWrite | kDenyOom, kAclStream, {kInserts}, "Adds a consumer to a group."},
    {"xgroup|delconsumer", group_delete_consumer, 5, kWrite, kAclStream, {kDeletes}, "Deletes a consumer with its pending entries."},
    {"xgroup|destroy", group_destroy, 4, kWrite, kAclStream, {kDeletes}, "Deletes a consumer group."},
    {"xgroup|setid", group_set_id, -5, kWrite, kAclStream, {key_at(2, kKeyRW | kKeyUpdate)}, "Sets the last ID that a group was given."},
    help_row("xgroup|help", kAclStream),
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
