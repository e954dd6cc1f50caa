#include "server/features/persistence/saver.h"

#include <atomic>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/change_feed.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/features/persistence/aof_keeper.h"
#include "server/features/persistence/rdb_file.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr int64_t kFirstSaveRetryMs = 2'000;
constexpr int64_t kLastSaveRetryMs = 60'000;
constexpr int kAbandonedSavesToFail = 3;

}  // namespace

struct Saver::Attempt {
  Paths paths;
  SnapshotOptions options;
  uint64_t changes = 0;
  bool newer_than_aof = false;
  const char* notice = nullptr;  // For the log, once it is in place.
  bool is_awaited = false;       // Its caller reports a failure.
  // Set by the file worker.
  Status outcome;
  std::atomic<bool> done = false;
};

Saver::Saver(const Clock& clock, Host& host, const PersistenceSettings& settings,
             Keyspace& keyspace, const ChangeFeed& changes, Hooks& hooks, Info& info,
             const Storage& storage, ChildSlot& slot, const Snapshots& snapshots, RdbFile& file,
             const AofKeeper& aof)
    : clock_(clock),
      host_(host),
      settings_(settings),
      keyspace_(keyspace),
      changes_(changes),
      storage_(storage),
      slot_(slot),
      snapshots_(snapshots),
      file_(file),
      aof_(aof),
      last_save_unix_ms_(clock.unix_ms()),
      last_save_ms_(clock.monotonic_ms()),
      back_off_(kFirstSaveRetryMs, kLastSaveRetryMs) {
  hooks.stats_reset.add([this] { saves_ = 0; });
  add_info(info);
}

Result<std::string> Saver::path() const {
  return storage_.files.working_folder().map(
      [this](const std::string& folder) { return folder + "/" + settings_.dbfilename; });
}

Result<std::string> Saver::claim() {
  Result<std::string> wanted = path();
  if (!wanted || *wanted == claimed_path_) return wanted;
  auto claim = storage_.files.claim(folder_of(*wanted), settings_.dbfilename);
  COWBELL_TRY(claim);
  claim_ = std::move(*claim);
  return claimed_path_ = *wanted;
}

Result<Saver::Paths> Saver::new_paths() {
  return claim().map([this](const std::string& rdb) {
    return Paths{rdb, folder_of(rdb) + "/" + temporary_name(++temporaries_, name_of(rdb))};
  });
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

Result<std::shared_ptr<Saver::Attempt>> Saver::prepare() {
  const Result<Paths> paths = new_paths();
  COWBELL_TRY(paths);
  std::shared_ptr<Attempt> attempt(
      new Attempt{*paths, snapshots_.options(), changes_.count(), !aof_.is_on()});
  if (add_aux_) add_aux_(attempt->options.aux);
  return attempt;
}

void Saver::put_in_place(const std::shared_ptr<Attempt>& attempt, std::function<Status()> write) {
  placing_.push_back(attempt);
  storage_.file_worker.post([this, attempt, write = std::move(write)] {
    const Paths& paths = attempt->paths;
    attempt->outcome = (write ? write() : Status()).and_then([&] {
      return file_.replace(paths.temporary, paths.rdb, attempt->newer_than_aof);
    });
    if (!attempt->outcome) storage_.files.remove(paths.temporary);
    attempt->done = true;
    host_.wake();
  });
}

void Saver::poll() {
  for (; !placing_.empty() && placing_.front()->done; placing_.pop_front()) {
    const Attempt& attempt = *placing_.front();
    if (attempt.outcome) {
      succeeded(attempt.changes);
      log::notice("{}", attempt.notice);
    } else if (!attempt.is_awaited) {
      failed({ChildEnd::How::kFailed, attempt.outcome.error().message});
    }
  }
}

Status Saver::save() {
  Status saved = prepare().and_then([this](const std::shared_ptr<Attempt>& attempt) -> Status {
    const std::string& temporary = attempt->paths.temporary;
    COWBELL_TRY(snapshots_.write_in_foreground(attempt->options, storage_.files,
                                               folder_of(temporary), name_of(temporary)));
    attempt->notice = "DB saved on disk";
    attempt->is_awaited = true;
    put_in_place(attempt);
    storage_.file_worker.drain();
    poll();
    return attempt->outcome;
  });
  if (saved) {
    ++saves_;
  } else {
    log::warning("Saving failed: {}", saved.error().message);
  }
  return saved;
}

Status Saver::save_in_background() {
  scheduled_ = false;
  Status started = prepare().and_then([this](const std::shared_ptr<Attempt>& attempt) {
    attempt->options.spare_the_disk = settings_.appendonly;
    attempt->notice = "Background saving terminated with success";
    const std::string& temporary = attempt->paths.temporary;
    const auto job = [&](SnapshotRunner& runner) {
      return write_snapshot_file(keyspace_, attempt->options, runner, storage_.files,
                                 folder_of(temporary), name_of(temporary));
    };
    const auto done = [this, attempt](const ChildEnd& end) {
      if (end.how != ChildEnd::How::kCancelled) last_child_ = end;
      if (end.succeeded()) return put_in_place(attempt);
      storage_.file_worker.post(
          [&files = storage_.files, attempt] { files.remove(attempt->paths.temporary); });
      failed(end);
    };
    return slot_.start(ChildKind::kSave, {}, job, done);
  });
  if (started) {
    ++saves_;
    log::notice("Background saving started");
  } else {
    failed({ChildEnd::How::kFailed, started.error().message});
  }
  return started;
}

void Saver::save_without_keys() {
  // A client may flush faster than the disk syncs.
  if (placing_.size() > 1) return schedule();
  const auto attempt = prepare();
  StringSink bytes;
  if (!attempt || !snapshots_.write_in_foreground((*attempt)->options, bytes)) return schedule();
  ++saves_;
  (*attempt)->notice = "DB saved on disk";
  put_in_place(*attempt, [&files = storage_.files, path = (*attempt)->paths.temporary,
                          text = std::move(bytes.text)] { return files.write_whole(path, text); });
}

void Saver::adopt(const std::string& temporary) {
  const auto attempt = prepare();
  // The file's place may have changed while the snapshot was on its way.
  if (!attempt || folder_of(temporary) != folder_of((*attempt)->paths.rdb)) {
    return storage_.file_worker.post(
        [&files = storage_.files, temporary] { files.remove(temporary); });
  }
  (*attempt)->paths.temporary = temporary;
  (*attempt)->notice = "The primary's snapshot is now the RDB file";
  put_in_place(*attempt);
}

void Saver::failed(const ChildEnd& end) {
  if (end.how == ChildEnd::How::kCancelled) return log::notice("Background saving was cancelled");
  last_error_ = end.reason;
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
  last_error_.clear();
  back_off_.succeeded();
}

void Saver::mark_saved() { saved_changes_ = changes_.count(); }

void Saver::mark_replaced() {
  replaced_at_change_ = changes_.count();
  back_off_.succeeded();
  last_error_.clear();
}

bool Saver::is_behind() const {
  return saved_changes_ < replaced_at_change_ && !settings_.save.empty();
}

void Saver::start_if_due() {
  const int64_t now_ms = clock_.monotonic_ms();
  if (held_ || !placing_.empty() || !back_off_.is_ready(now_ms)) return;
  const std::vector<SaveRule>& rules = settings_.save;
  // A failure may be blocking the very writes that would make a rule fall due.
  bool due = scheduled_ || owes_a_save_ || is_behind() || (failing_ && !rules.empty());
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
    text.field(
        "rdb_bgsave_in_progress",
        slot_.runs(ChildKind::kSave) || slot_.runs(ChildKind::kSync) || !placing_.empty() ? 1 : 0);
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
