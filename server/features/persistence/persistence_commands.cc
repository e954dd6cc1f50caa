#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/features/persistence/commands.h"
#include "server/features/persistence/persistence.h"

namespace cowbell {
namespace {

void refuse_while_saving(Persistence& persistence) {
  persistence.poll();
  if (persistence.slot().runs(ChildKind::kSave)) refuse("Background save already in progress");
}

void save_command(Call& call, Persistence& persistence) {
  refuse_while_saving(persistence);
  if (const Status saved = persistence.saver().save(); !saved) refuse(saved.error().message);
  persistence.poll();
  call.reply().ok();
}

void bgsave_command(Call& call, Persistence& persistence) {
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

}  // namespace

void add_persistence_commands(CommandTable& table, Persistence& persistence) {
  constexpr uint32_t kSaves = kAdmin | kNoScript | kNoAsyncLoading;
  // clang-format off
  static constexpr FeatureCommand<Persistence&> kCommands[] = {
    {"bgrewriteaof", bgrewriteaof_command, 1, kSaves, 0, {}, "Replaces the AOF with a shorter one, from a forked child."},
    {"bgsave", bgsave_command, -1, kSaves, 0, {}, "Writes the RDB file from a forked child."},
    {"lastsave", lastsave_command, 1, kLoading | kStale | kFast, kAclAdmin | kAclDangerous, {}, "Gives the Unix time of the latest good save."},
    {"save", save_command, 1, kSaves | kNoMulti, 0, {}, "Writes the RDB file while every client waits."},
  };
  // clang-format on
  table.add(kCommands, persistence);
}

}  // namespace cowbell
