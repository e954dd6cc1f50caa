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
                     const Snapshots& snapshots, AppendLog& log)
    : clock_(clock),
      host_(host),
      settings_(settings),
      keyspace_(keyspace),
      script_status_(script_status),
      storage_(storage),
      slot_(slot),
      snapshots_(snapshots),
      log_(log),
      base_back_off_(500, 10'000),
      rewrite_back_off_(5'000, 600'000) {
  hooks.stats_reset.add([this] { rewrites_ = 0; });
  add_info(info);
}

Result<aof::Folder*> AofKeeper::folder() {
  const Result<std::string> parent = storage_.files.working_folder();
  COWBELL_TRY(parent);
  if (folder_ == nullptr || folder_->path() != *parent + "/" + settings_.appenddirname) {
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

void AofKeeper::tidy() {
  for (const std::string& name : folder_->tidy()) {
    log::warning("{} is not in the manifest. It is neither loaded nor deleted",
                 folder_->path_of(name));
  }
}

void AofKeeper::tidy_while_off() {
  FileSystem& files = storage_.files;
  if (!files.list(wanted_path()) || !folder()) return;
  // Whoever has to repair an AOF that lacks a file may need all the others.
  const auto is_there = [&](const std::string& name) {
    return files.size_of(folder_->path_of(name)).has_value();
  };
  const std::vector<std::string> names = folder_->live_names();
  if (std::all_of(names.begin(), names.end(), is_there)) tidy();
  folder_.reset();
}

void AofKeeper::turned_on(uint64_t bytes, uint64_t position) {
  state_ = State::kOn;
  counted_bytes_ = bytes;
  counted_position_ = position;
  bytes_after_rewrite_ = current_bytes();
  if (lost_) log::notice("The AOF has been written afresh. Writes are accepted again");
  lost_.reset();
  log_.withhold_replies(false);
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
                                  options.format == SnapshotOptions::Format::kRdb};
  COWBELL_TRY(
      snapshots_.write_in_foreground(options, storage_.files, folder_->path(), base.temporary));
  const uint64_t size = storage_.files.size_of(folder_->path_of(base.temporary)).value_or(0);
  COWBELL_TRY(folder_->install(base));
  return resume(size);
}

Status AofKeeper::apply_settings() {
  if (!settings_.appendonly) {
    if (state_ == State::kOff) return {};
    start_over();
    state_ = State::kOff;
    lost_.reset();
    log_.withhold_replies(false);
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
  base_back_off_.succeeded();
  start_over();
  return {};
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

Status AofKeeper::rewrite() {
  scheduled_ = false;
  rewrite_ = std::make_shared<Rewrite>();
  const Status started = folder().and_then([this](aof::Folder* /*opened*/) {
    SnapshotOptions options = snapshots_.options(true);
    options.spare_the_disk = state_ == State::kOn;
    rewrite_->folder = folder_;
    rewrite_->base = {folder_->new_temporary_name(),
                      options.format == SnapshotOptions::Format::kRdb, state_ == State::kOn};
    rewrite_->position = log_.position();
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
  return {};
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
      log_.withhold_replies(true);
      log::warning("The AOF is no longer sound: {}. Writes are refused until it is rewritten",
                   broken->message);
    } else {
      base_back_off_.failed(clock_.monotonic_ms());
      log::warning("Building the AOF failed: {}", broken->message);
    }
    start_over();
    // A script that is running now logs nothing more, and its reply must wait all the same.
    if (lost_) log_.hold_running_command();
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
  storage_.file_worker.post([rewrite, &files = storage_.files, &host = host_] {
    const uint64_t size =
        files.size_of(rewrite->folder->path_of(rewrite->base.temporary)).value_or(0);
    rewrite->installed = rewrite->folder->install(rewrite->base).map([size] { return size; });
    rewrite->has_answer = true;
    host.wake();
  });
}

void AofKeeper::finish_rewrite(const Status& outcome) {
  const std::shared_ptr<Rewrite> rewrite = std::exchange(rewrite_, nullptr);
  if (outcome) {
    log::notice("Background AOF rewrite finished successfully");
    rewrite_back_off_.succeeded();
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
    if (state_ == State::kNeedsBase) log_.close();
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
