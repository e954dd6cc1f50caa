#include "server/features/persistence/saver.h"

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/change_feed.h"
#include "server/core/hooks.h"
#include "server/core/info.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr int64_t kFirstSaveRetryMs = 2'000;
constexpr int64_t kLastSaveRetryMs = 60'000;
constexpr int kAbandonedSavesToFail = 3;

}  // namespace

Saver::Saver(const Clock& clock, const PersistenceSettings& settings, Keyspace& keyspace,
             const ChangeFeed& changes, Hooks& hooks, Info& info, const Storage& storage,
             ChildSlot& slot, const Snapshots& snapshots)
    : clock_(clock),
      settings_(settings),
      keyspace_(keyspace),
      changes_(changes),
      storage_(storage),
      slot_(slot),
      snapshots_(snapshots),
      last_save_unix_ms_(clock.unix_ms()),
      last_save_ms_(clock.monotonic_ms()),
      back_off_(kFirstSaveRetryMs, kLastSaveRetryMs) {
  hooks.stats_reset.add([this] { saves_ = 0; });
  add_info(info);
}

Result<std::string> Saver::claim() {
  const Result<std::string> folder = storage_.files.working_folder();
  COWBELL_TRY(folder);
  const std::string& name = settings_.dbfilename;
  std::string path = *folder + "/" + name;
  if (path == claimed_path_) return path;
  auto claim = storage_.files.claim(*folder, name);
  COWBELL_TRY(claim);
  claim_ = std::move(*claim);
  return claimed_path_ = std::move(path);
}

void Saver::tidy() {
  const std::string folder = storage_.files.working_folder().value_or(".");
  const std::string& name = settings_.dbfilename;
  // Without a claim, the file could be another server's save in progress.
  const auto brief_claim = storage_.files.claim(folder, name);
  if (claim_ == nullptr && !brief_claim) return;
  for (const std::string& found :
       storage_.files.list(folder).value_or(std::vector<std::string>{})) {
    if (final_name_of(found) != name) continue;
    log::notice("Removing {}, left by a save that did not finish", found);
    storage_.files.remove(fmt::format("{}/{}", folder, found));
  }
}

Result<Saver::Attempt> Saver::prepare() {
  const Result<std::string> path = claim();
  COWBELL_TRY(path);
  Attempt attempt{path->substr(0, path->rfind('/')),
                  temporary_name(++temporaries_, settings_.dbfilename), *path,
                  snapshots_.options()};
  if (add_aux_) add_aux_(attempt.options.aux);
  return attempt;
}

Status Saver::put_in_place(const Attempt& attempt) const {
  const std::string temporary = attempt.folder + "/" + attempt.temporary;
  Status renamed = storage_.files.rename(temporary, attempt.path);
  if (renamed) return storage_.files.sync_folder(attempt.folder);
  storage_.files.remove(temporary);
  return renamed;
}

Status Saver::save() {
  Status saved = prepare().and_then([this](const Attempt& attempt) -> Status {
    COWBELL_TRY(snapshots_.write_in_foreground(attempt.options, storage_.files, attempt.folder,
                                               attempt.temporary));
    return put_in_place(attempt);
  });
  if (saved) {
    ++saves_;
    succeeded(changes_.count());
    log::notice("DB saved on disk");
  } else {
    log::warning("Saving failed: {}", saved.error().message);
  }
  return saved;
}

Status Saver::save_in_background() {
  scheduled_ = false;
  Status started = prepare().and_then([this](Attempt attempt) {
    attempt.options.spare_the_disk = settings_.appendonly;
    const auto job = [&](SnapshotRunner& runner) -> Status {
      COWBELL_TRY(write_snapshot_file(keyspace_, attempt.options, runner, storage_.files,
                                      attempt.folder, attempt.temporary));
      return put_in_place(attempt);
    };
    const auto done = [this, temporary = attempt.folder + "/" + attempt.temporary,
                       changes = changes_.count()](const ChildEnd& end) {
      if (!end.succeeded()) {
        storage_.file_worker.post(
            [&files = storage_.files, temporary] { files.remove(temporary); });
      }
      finished(end, changes);
    };
    return slot_.start(ChildKind::kSave, {}, job, done);
  });
  if (started) {
    ++saves_;
    log::notice("Background saving started");
  } else {
    finished({ChildEnd::How::kFailed, started.error().message}, 0);
  }
  return started;
}

void Saver::finished(const ChildEnd& end, uint64_t changes) {
  if (end.how == ChildEnd::How::kCancelled) return log::notice("Background saving was cancelled");
  last_child_ = end;
  if (end.succeeded()) {
    succeeded(changes);
    return log::notice("Background saving terminated with success");
  }
  owes_a_save_ = end.how == ChildEnd::How::kAbandoned;
  abandoned_in_a_row_ = owes_a_save_ ? abandoned_in_a_row_ + 1 : 0;
  failing_ |= !owes_a_save_ || abandoned_in_a_row_ >= kAbandonedSavesToFail;
  const int64_t wait_ms = back_off_.failed(clock_.monotonic_ms());
  log::warning("Background saving {}: {}. The last good file is kept; no automatic retry for {} s",
               owes_a_save_ ? "was abandoned" : "failed", end.reason, wait_ms / 1000);
}

void Saver::succeeded(uint64_t changes) {
  saved_changes_ = changes;
  last_save_unix_ms_ = clock_.unix_ms();
  last_save_ms_ = clock_.monotonic_ms();
  failing_ = owes_a_save_ = false;
  abandoned_in_a_row_ = 0;
  back_off_.succeeded();
}

void Saver::mark_saved() { saved_changes_ = changes_.count(); }

void Saver::start_if_due() {
  const int64_t now_ms = clock_.monotonic_ms();
  if (!back_off_.is_ready(now_ms)) return;
  const std::vector<SaveRule>& rules = settings_.save;
  // A failure may be blocking the very writes that would make a rule fall due.
  bool due = scheduled_ || owes_a_save_ || (failing_ && !rules.empty());
  const auto changes = static_cast<int64_t>(changes_.count() - saved_changes_);
  for (const SaveRule& rule : rules) {
    if (due || changes < rule.changes || (now_ms - last_save_ms_) / 1000 < rule.seconds) continue;
    log::notice("{} changes in {} seconds. Saving...", rule.changes, rule.seconds);
    due = true;
  }
  if (due) save_in_background();
}

void Saver::add_info(Info& info) {
  info.add(InfoSection::kPersistence, [this](InfoText& text) {
    text.field("rdb_changes_since_last_save", changes_.count() - saved_changes_);
    text.field("rdb_bgsave_in_progress",
               slot_.runs(ChildKind::kSave) || slot_.runs(ChildKind::kSync) ? 1 : 0);
    text.field("rdb_last_save_time", last_save_unix_seconds());
    text.field("rdb_last_bgsave_status", failing_ ? "err" : "ok");
    text.field("rdb_last_bgsave_time_sec", last_child_.seconds);
    text.field("rdb_current_bgsave_time_sec", slot_.running_seconds(ChildKind::kSave));
    text.field("rdb_saves", saves_);
    text.field("rdb_last_cow_size", last_child_.private_bytes);
    text.field("rdb_consecutive_failures", back_off_.failures());
  });
}

}  // namespace cowbell
