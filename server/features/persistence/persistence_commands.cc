#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/persistence/commands.h"
#include "server/features/persistence/persistence.h"
#include "server/features/persistence/restore.h"

namespace cowbell {
namespace {

void refuse_while_saving(Persistence& persistence) {
  persistence.slot().wait_if_cancelled();
  persistence.poll();
  if (persistence.slot().runs(ChildKind::kSave)) refuse("Background save already in progress");
}

void save_command(Call& call, Persistence& persistence) {
  refuse_while_saving(persistence);
  if (const Status saved = persistence.save(); !saved) refuse(saved.error().message);
  call.reply().ok();
}

void cancel_bgsave(Call& call, Persistence& persistence) {
  if (persistence.slot().runs(ChildKind::kSave)) {
    persistence.slot().cancel(ChildKind::kSave);
    return call.reply().status("Background saving cancelled");
  }
  if (!persistence.saver().unschedule())
    refuse("Background saving is currently not in progress or scheduled");
  call.reply().status("Scheduled background saving cancelled");
}

void bgsave_command(Call& call, Persistence& persistence) {
  if (call.size() == 2 && call.is(1, "cancel")) return cancel_bgsave(call, persistence);
  const bool may_wait = call.size() == 2 && call.is(1, "schedule");
  if (call.size() > 1 && !may_wait) refuse_syntax();
  refuse_while_saving(persistence);
  if (persistence.may_fork()) {
    const Status started = persistence.saver().save_in_background();
    persistence.poll();
    if (!started) refuse(started.error().message);
    return call.reply().status("Background saving started");
  }
  if (!may_wait && !call.nested()) {
    refuse(
        "Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in "
        "order to schedule a BGSAVE whenever possible.");
  }
  persistence.saver().schedule();
  call.reply().status("Background saving scheduled");
}

void bgrewriteaof_command(Call& call, Persistence& persistence) {
  if (persistence.aof().rewriting()) {
    refuse("Background append only file rewriting already in progress");
  }
  if (!persistence.may_fork()) {
    persistence.aof().schedule_rewrite();
    return call.reply().status("Background append only file rewriting scheduled");
  }
  if (!persistence.aof().rewrite()) {
    refuse(
        "Can't execute an AOF background rewriting. Please check the server logs for more "
        "information.");
  }
  call.reply().status("Background append only file rewriting started");
}

void lastsave_command(Call& call, Persistence& persistence) {
  call.reply().integer(persistence.saver().last_save_unix_seconds());
}

struct SnapshotParts {
  Persistence& persistence;
  Restore& restore;
};

void snapshot_list(Call& call, SnapshotParts parts) {
  const Result<std::string> path = parts.persistence.saver().path();
  if (!path) refuse(path.error().message);
  const std::vector<KeptSnapshot> all = parts.persistence.kept().list(*path);
  Reply& reply = call.reply();
  reply.array(all.size());
  for (const KeptSnapshot& kept : all) {
    reply.map(4);
    reply.bulk("name");
    reply.bulk(kept.name);
    reply.bulk("reason");
    reply.bulk(kept.reason_name());
    reply.bulk("time");
    reply.integer(kept.unix_seconds);
    reply.bulk("bytes");
    reply.integer(int64_t(kept.bytes));
  }
}

void snapshot_restore(Call& call, SnapshotParts parts) {
  if (!call.may_block()) refuse("Command is not valid for this client");
  if (const Status begun = parts.restore.begin(call.client(), std::string(call[2])); !begun) {
    refuse(begun.error().message);
  }
}

}  // namespace

void add_persistence_commands(CommandTable& table, Persistence& persistence, Restore& restore) {
  constexpr uint32_t kSaves = kAdmin | kNoScript | kNoAsyncLoading;
  // clang-format off
  static constexpr FeatureCommand<Persistence&> kCommands[] = {
    {"bgrewriteaof", bgrewriteaof_command, 1, kSaves, 0, {}, "Replaces the AOF with a shorter one, from a forked child."},
    {"bgsave", bgsave_command, -1, kSaves, 0, {}, "Writes the RDB file from a forked child."},
    {"lastsave", lastsave_command, 1, kLoading | kStale | kFast, kAclAdmin | kAclDangerous, {}, "Gives the Unix time of the latest good save."},
    {"save", save_command, 1, kSaves | kNoMulti, 0, {}, "Writes the RDB file while every client waits."},
  };
  static constexpr FeatureCommand<SnapshotParts> kSnapshotCommands[] = {
    {"snapshot", nullptr, -2, 0, 0, {}, "Lists and restores snapshots that were set aside."},
    {"snapshot|list", snapshot_list, 2, kAdmin | kNoScript | kStale, 0, {}, "Gives the kept snapshots, oldest first."},
    {"snapshot|restore", snapshot_restore, 3, kSaves | kNoMulti | kMayReplicate, 0, {}, "Replaces the data with a snapshot in the data folder, and keeps what it replaces."},
    help_row("snapshot|help"),
  };
  // clang-format on
  table.add(kCommands, persistence);
  table.add(kSnapshotCommands, {persistence, restore});
}

}  // namespace cowbell
