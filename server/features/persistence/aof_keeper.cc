#include "server/features/persistence/aof_keeper.h"

#include <algorithm>
#include <atomic>

#include "common/clock.h"
#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/status.h"
#include "server/features/persistence/rdb_file.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

// How long a full disk is given to recover by the end of a rewrite, before writes are refused.
constexpr int64_t kGivingWayMs = 1'000;

}  // namespace

struct AofKeeper::Rewrite {
  std::shared_ptr<aof::Folder> folder;
  aof::Folder::NewBase base;
  uint64_t position = 0;
  bool logging = false;
  // The AOF has been turned off or on, or started over, since it began.
  bool superseded = false;
  std::optional<ChildEnd> child_end;
  bool installing = false;
  // Set by the file worker, before `has_answer`: the size of the new base file, or why it could
  // not be put in the manifest.
  Result<uint64_t> installed;
  std::atomic<bool> has_answer = false;
};

AofKeeper::AofKeeper(const Clock& clock, Host& host, const PersistenceSettings& settings,
                     Keyspace& keyspace, const ScriptStatus& script_status, Hooks& hooks,
                     Info& info, const Storage& storage, ChildSlot& slot,
                     const Snapshots& snapshots, AppendLog& log, RdbFile& rdb_file)
    : clock_(clock),
      host_(host),
      settings_(settings),
      keyspace_(keyspace),
      script_status_(script_status),
      storage_(storage),
      slot_(slot),
      snapshots_(snapshots),
      log_(log),
      rdb_file_(rdb_file),
      base_back_off_(500, 10'000),
      rewrite_back_off_(5'000, 600'000) {
  hooks.stats_reset.add([this] { rewrites_ = 0; });
  add_info(info);
}

Result<aof::Folder*> AofKeeper::folder() {
  const Result<std::string> parent = storage_.files.working_folder();
  COWBELL_TRY(parent);
  if (folder_ == nullptr || folder_->path() != wanted_path()) {
    auto opened = aof::Folder::open(storage_.files, *parent, settings_.appenddirname,
                                    settings_.appendfilename);
    COWBELL_TRY(opened);
    folder_ = std::move(*opened);
  }
  return folder_.get();
}

std::string AofKeeper::wanted_path() const {
  return storage_.files.working_folder().value_or(".") + "/" + settings_.appenddirname;
}

std::string AofKeeper::rdb_path() const { return folder_->parent() + "/" + settings_.dbfilename; }

void AofKeeper::tidy() {
  for (const std::string& name : folder_->tidy()) {
    log::warning("{} is not in the manifest. It is neither loaded nor deleted",
                 folder_->path_of(name));
  }
}

aof::Folder* AofKeeper::existing_folder() {
  return storage_.files.list(wanted_path()) ? folder().value_or(nullptr) : nullptr;
}

void AofKeeper::stay_off(bool aof_is_ours) {
  listed_files_are_ours_ = aof_is_ours;
  if (!aof_is_ours) recorded_as_ = Ledger::Aof::kTurnedOff;
  if (folder_ == nullptr) return;
  // Whoever has to repair an AOF that lacks a file may need all the others.
  const auto is_there = [&](const std::string& name) {
    return storage_.files.size_of(folder_->path_of(name)).has_value();
  };
  const std::vector<std::string> names = folder_->live_names();
  if (std::all_of(names.begin(), names.end(), is_there)) tidy();
  if (!aof_is_ours) folder_.reset();
}

void AofKeeper::record_in_ledger(Ledger::Aof state) {
  recorded_as_ = state;
  if (const Status recorded = rdb_file_.record_aof(folder_, state, rdb_path()); !recorded) {
    log::warning("Cannot write the AOF's ledger: {}", recorded.error().message);
  }
}

void AofKeeper::start_unsound(const Error& why) {
  state_ = State::kNeedsBase;
  lost_ = why;
  log_.withhold_replies();
  log::warning("The AOF cannot be written: {}. Writes are refused until it can", why.message);
}

void AofKeeper::turned_on(uint64_t bytes, uint64_t position) {
  state_ = State::kOn;
  counted_bytes_ = bytes;
  counted_position_ = position;
  bytes_after_rewrite_ = current_bytes();
  if (lost_) log::notice("The AOF has been written afresh. Writes are accepted again");
  lost_.reset();
  log_.release_replies();
  turning_on_ = false;
  first_base_error_.reset();
  base_back_off_.succeeded();
  rewrite_back_off_.succeeded();
}

uint64_t AofKeeper::current_bytes() const {
  return counted_bytes_ + (log_.position() - counted_position_);
}

Status AofKeeper::resume(uint64_t loaded_bytes) {
  tidy();
  auto file = folder_->open_last_increment();
  COWBELL_TRY(file);
  log_.open(std::move(*file));
  turned_on(loaded_bytes, log_.position());
  // Or a server that restarts often would never see the AOF grow enough.
  const std::optional<std::string> base = folder_->base_name();
  bytes_after_rewrite_ = base ? storage_.files.size_of(folder_->path_of(*base)).value_or(0) : 0;
  return {};
}

Status AofKeeper::rebuild_in_foreground() {
  start_over();
  slot_.cancel_and_wait(ChildKind::kRewrite);
  for (Worker* worker : {&storage_.log_writer, &storage_.file_worker}) worker->drain();
  follow_rewrite();
  COWBELL_TRY(folder());
  tidy();
  const SnapshotOptions options = snapshots_.options(true);
  const aof::Folder::NewBase base{folder_->new_temporary_name(),
                                  options.format == SnapshotOptions::Format::kRdb, false, "",
                                  listed_files_are_ours_};
  COWBELL_TRY(
      snapshots_.write_in_foreground(options, storage_.files, folder_->path(), base.temporary));
  const uint64_t size = storage_.files.size_of(folder_->path_of(base.temporary)).value_or(0);
  COWBELL_TRY(folder_->install(base));
  listed_files_are_ours_ = true;
  record_in_ledger(recorded_as_);
  return resume(size);
}

Status AofKeeper::apply_settings() {
  if (!settings_.appendonly) {
    if (state_ == State::kOff) return {};
    start_over();
    state_ = State::kOff;
    lost_.reset();
    log_.release_replies();
    turning_on_ = false;
    recorded_as_ = Ledger::Aof::kTurnedOff;
    storage_.file_worker.post([&file = rdb_file_] { file.record_aof_turned_off(); });
    log::notice("The AOF is turned off");
    return {};
  }
  // Until the new folder had a base, no file would hold the writes that are acknowledged.
  if (state_ == State::kOn && folder_->path() != wanted_path()) {
    return fail("the AOF cannot move while it is on; set appendonly to no first");
  }
  const std::shared_ptr<aof::Folder> before = folder_;
  COWBELL_TRY(folder());
  if (state_ != State::kOff && folder_ == before) return {};
  state_ = State::kNeedsBase;
  turning_on_ = true;
  first_base_error_.reset();
  recorded_as_ = Ledger::Aof::kTurnedOn;
  if (before != nullptr && folder_ != before) listed_files_are_ours_ = false;
  base_back_off_.succeeded();
  start_over();
  return {};
}

uint64_t AofKeeper::withhold_replies() {
  start_over();
  log_.withhold_replies();
  return log_.position();
}

void AofKeeper::before_replacing_data() {
  // First, so that closing the log acknowledges nothing.
  if (state_ != State::kOff) log_.withhold_replies();
  state_ == State::kOff ? start_over() : void(withhold_replies());
  slot_.cancel_and_wait(ChildKind::kRewrite);
  if (rewriting() && rewrite_->installing) storage_.file_worker.drain();
  follow_rewrite();
  base_back_off_.succeeded();
}

std::string AofKeeper::new_base_path() {
  if (state_ == State::kOff || !settings_.aof_use_rdb_preamble) return "";
  return folder_->path_of(folder_->new_temporary_name());
}

void AofKeeper::adopt_base(const std::string& path) {
  if (state_ != State::kNeedsBase || rewriting() || folder_of(path) != folder_->path()) {
    return storage_.file_worker.post([&files = storage_.files, path] { files.remove(path); });
  }
  rewrite_ = std::make_shared<Rewrite>();
  begin_rewrite(true);
  rewrite_->base.temporary = name_of(path);
  rewrite_->child_end = ChildEnd{};
  redirect_log();
}

void AofKeeper::yield_to_snapshot() {
  if (!rewriting() || is_on()) return;
  if (rewrite_->installing) {
    storage_.file_worker.drain();
    follow_rewrite();
  } else if (state_ == State::kOff) {
    scheduled_ |= !rewrite_->superseded;
    start_over();
  }
}

void AofKeeper::tick() {
  constexpr int64_t kStoreTailEveryMs = 1000;
  log_.retry_failed_write();
  const int64_t now_ms = clock_.monotonic_ms();
  if (folder_ == nullptr || !folder_->has_unstored_tail() || now_ms < store_tail_at_ms_) return;
  store_tail_at_ms_ = now_ms + kStoreTailEveryMs;
  storage_.file_worker.post([folder = folder_] { folder->store_tail(); });
}

void AofKeeper::start_over() {
  if (rewriting()) {
    rewrite_->superseded = true;
    slot_.cancel(ChildKind::kRewrite);
  }
  log_.close();
  if (state_ == State::kOn) state_ = State::kNeedsBase;
}

Status AofKeeper::flush() {
  log_.flush();
  storage_.file_worker.drain();
  poll();
  // A script that is being interrupted has made only some of its changes.
  if (state_ == State::kNeedsBase && script_status_.busy_error.empty()) {
    COWBELL_TRY(rebuild_in_foreground());
  }
  poll();
  return {};
}

void AofKeeper::rewrite_if_due() {
  if (rewriting()) return;
  const int64_t now_ms = clock_.monotonic_ms();
  if (state_ == State::kNeedsBase) {
    if (base_back_off_.is_ready(now_ms)) rewrite();
    return;
  }
  const double growth = 100.0 * current_bytes() / std::max<uint64_t>(bytes_after_rewrite_, 1) - 100;
  const bool grown = state_ == State::kOn && settings_.auto_aof_rewrite_percentage != 0 &&
                     current_bytes() > static_cast<uint64_t>(settings_.auto_aof_rewrite_min_size) &&
                     growth >= static_cast<double>(settings_.auto_aof_rewrite_percentage) &&
                     rewrite_back_off_.is_ready(now_ms) && !write_failing_;
  if (grown) log::notice("Starting automatic rewriting of AOF on {:.0f}% growth", growth);
  if (grown || scheduled_) rewrite();
}

void AofKeeper::begin_rewrite(bool base_is_rdb) {
  rewrite_->folder = folder_;
  rewrite_->base = {folder_->new_temporary_name(), base_is_rdb, state_ == State::kOn, "",
                    listed_files_are_ours_ || state_ == State::kOff};
  rewrite_->position = log_.position();
}

Status AofKeeper::rewrite() {
  scheduled_ = false;
  rewrite_ = std::make_shared<Rewrite>();
  const Status started = folder().and_then([this](aof::Folder* /*opened*/) {
    SnapshotOptions options = snapshots_.options(true);
    options.spare_the_disk = state_ == State::kOn;
    begin_rewrite(options.format == SnapshotOptions::Format::kRdb);
    const auto job = [&](SnapshotRunner& runner) {
      return write_snapshot_file(keyspace_, options, runner, storage_.files, folder_->path(),
                                 rewrite_->base.temporary);
    };
    return slot_.start(ChildKind::kRewrite, {}, job,
                       [rewrite = rewrite_](const ChildEnd& end) { rewrite->child_end = end; });
  });
  if (!started) {
    finish_rewrite(started);
    return started;
  }

  ++rewrites_;
  log::notice("Background append only file rewriting started");
  redirect_log();
  return {};
}

void AofKeeper::redirect_log() {
  rewrite_->logging = state_ != State::kOff;
  if (state_ == State::kOn) {
    log_.switch_file([folder = folder_] { return folder->add_increment(); });
  } else if (state_ == State::kNeedsBase) {
    rewrite_->base.temporary_increment = folder_->new_temporary_name();
    log_.open();
    log_.switch_file(
        [&files = storage_.files, path = folder_->path_of(rewrite_->base.temporary_increment)] {
          return files.open(path, FileSystem::Access::kReplace);
        });
  }
}

void AofKeeper::poll() {
  log_.suspend_syncs(settings_.no_appendfsync_on_rewrite && slot_.busy());
  log_.poll();
  follow_log();
  follow_rewrite();
}

void AofKeeper::follow_log() {
  if (const std::optional<Error> broken = log_.report().broken) {
    // An increment that is already being put in the manifest counts as the log's own.
    if (state_ == State::kOn || (rewriting() && rewrite_->installing)) {
      lost_ = broken;
      log_.withhold_replies();
      log::warning("The AOF is no longer sound: {}. Writes are refused until it is rewritten",
                   broken->message);
    } else {
      base_back_off_.failed(clock_.monotonic_ms());
      base_failed(*broken);
      log::warning("Building the AOF failed: {}", broken->message);
    }
    start_over();
    if (lost_) log_.withhold_replies();
  }

  const std::optional<Error>& write_error = log_.report().write_error;
  if (write_error && rewriting() && !rewrite_->child_end && !write_failing_) {
    giving_way_until_ms_ = clock_.monotonic_ms() + kGivingWayMs;
  }
  if (write_error) slot_.cancel(ChildKind::kRewrite);
  if (std::exchange(write_failing_, write_error.has_value()) == write_failing_) return;
  if (write_error) {
    log::warning("Writing to the AOF failed, and is being retried: {}", write_error->message);
  } else if (log_.is_open()) {
    log::notice("Writing to the AOF works again");
  }
}

void AofKeeper::follow_rewrite() {
  if (!rewriting()) return;
  Rewrite& rewrite = *rewrite_;
  if (rewrite.installing) {
    if (rewrite.has_answer) finish_rewrite(rewrite.installed.map([](uint64_t /*size*/) {}));
    return;
  }
  const bool follows_log = rewrite.logging && !rewrite.superseded;
  const std::optional<Status> switched = follows_log ? log_.report().switched : Status();
  if (switched && !*switched) slot_.cancel(ChildKind::kRewrite);
  if (!rewrite.child_end) return;
  last_child_ = *rewrite.child_end;

  if (switched && !*switched) return finish_rewrite(*switched);
  if (follows_log && write_failing_) return finish_rewrite(fail("it gave way to the log's writes"));
  if (!last_child_.succeeded()) return finish_rewrite(fail(last_child_.reason));
  if (rewrite.superseded) return finish_rewrite(fail("it was cancelled"));
  if (switched) install(rewrite_);
}

void AofKeeper::install(const std::shared_ptr<Rewrite>& rewrite) {
  rewrite->installing = true;
  storage_.file_worker.post([this, rewrite, state = recorded_as_, rdb = rdb_path()] {
    aof::Folder& folder = *rewrite->folder;
    const uint64_t size =
        storage_.files.size_of(folder.path_of(rewrite->base.temporary)).value_or(0);
    rewrite->installed =
        folder.install(rewrite->base)
            .and_then([&] { return rdb_file_.record_aof(rewrite->folder, state, rdb); })
            .map([size] { return size; });
    rewrite->has_answer = true;
    host_.wake();
  });
}

// Replies that wait for a base must not pile up while there is none in sight.
void AofKeeper::base_failed(const Error& why) {
  if (turning_on_) first_base_error_ = why;
  if (!log_.withholds_replies()) return;
  log_.close();
  log_.withhold_replies();
  if (!lost_) lost_ = why;
}

void AofKeeper::finish_rewrite(const Status& outcome) {
  const std::shared_ptr<Rewrite> rewrite = std::exchange(rewrite_, nullptr);
  if (outcome) {
    log::notice("Background AOF rewrite finished successfully");
    rewrite_back_off_.succeeded();
    listed_files_are_ours_ = true;
    if (rewrite->logging && !rewrite->superseded) turned_on(*rewrite->installed, rewrite->position);
    return log_.poll();
  }

  if (rewrite->superseded) {
    log::notice("The AOF rewrite was cancelled");
  } else {
    const int64_t now_ms = clock_.monotonic_ms();
    const int64_t wait_ms = rewrite_back_off_.failed(now_ms);
    log::warning("The AOF rewrite failed: {}; no automatic retry for {} ms",
                 outcome.error().message,
                 state_ == State::kNeedsBase ? base_back_off_.failed(now_ms) : wait_ms);
    if (state_ == State::kNeedsBase) {
      log_.close();
      base_failed(outcome.error());
    }
  }
  if (rewrite->folder == nullptr) return;
  const auto remove_with = [&](Worker& worker, const std::string& name) {
    if (name.empty()) return;
    worker.post(
        [&files = storage_.files, path = rewrite->folder->path_of(name)] { files.remove(path); });
  };
  remove_with(storage_.file_worker, rewrite->base.temporary);
  // Behind the job that creates it.
  remove_with(storage_.log_writer, rewrite->base.temporary_increment);
}

const Error* AofKeeper::failure() const {
  if (lost_) return &*lost_;
  const std::optional<Error>& error = log_.report().write_error;
  return error && clock_.monotonic_ms() >= giving_way_until_ms_ ? &*error : nullptr;
}

void AofKeeper::add_info(Info& info) {
  info.add(InfoSection::kPersistence, [this](InfoText& text) {
    const bool waiting = scheduled_ || (state_ == State::kNeedsBase && !rewriting());
    text.field("aof_enabled", state_ != State::kOff ? 1 : 0);
    text.field("aof_rewrite_in_progress", rewriting() ? 1 : 0);
    text.field("aof_rewrite_scheduled", waiting ? 1 : 0);
    text.field("aof_last_rewrite_time_sec", last_child_.seconds);
    text.field("aof_current_rewrite_time_sec", slot_.running_seconds(ChildKind::kRewrite));
    text.field("aof_last_bgrewrite_status", rewrite_back_off_.failures() == 0 ? "ok" : "err");
    text.field("aof_rewrites", rewrites_);
    text.field("aof_rewrites_consecutive_failures", rewrite_back_off_.failures());
    text.field("aof_last_write_status", lost_ || write_failing_ ? "err" : "ok");
    text.field("aof_last_cow_size", last_child_.private_bytes);
    if (state_ == State::kOff) return;
    text.field("aof_current_size", current_bytes());
    text.field("aof_base_size", bytes_after_rewrite_);
    text.field("aof_pending_rewrite", waiting ? 1 : 0);
    log_.write_info(text);
  });
}

}  // namespace cowbell
