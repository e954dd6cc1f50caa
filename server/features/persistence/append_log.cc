#include "server/features/persistence/append_log.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/change_feed.h"
#include "server/core/clients.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/status.h"
#include "server/formats/resp/reply.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

// Under everysec a sync starts early enough for a healthy disk to finish it within the second.
constexpr int64_t kSyncDelayMs = 850;
constexpr int64_t kOverdueSyncMs = 900;
constexpr int64_t kLateSyncMs = 2'000;
constexpr int64_t kUnsyncedMarkGapMs = 10;
constexpr size_t kMostUnsyncedMarks = 4096;

}  // namespace

void AppendLog::open(std::unique_ptr<File> file) {
  close();
  const aof::LogWriter::Threads threads{storage_.log_writer, storage_.log_syncer,
                                        [&host = host_] { host.wake(); }};
  writer_ = std::make_shared<aof::LogWriter>(threads, write_log_.appended, std::move(file));
  report_ = writer_->report();
  syncs_on_timer_ = false;
  selected_ = -1;
  stamped_second_ = 0;
  changes_.set_log(this);
}

void AppendLog::close() {
  if (!is_open()) return;
  hand_over();
  changes_.set_log(nullptr);
  std::exchange(writer_, nullptr)->close();
  report_ = {};
  unsynced_.clear();
  publish();
}

void AppendLog::switch_file(aof::LogWriter::Opener open) {
  hand_over();
  writer_->switch_file(std::move(open));
  report_.switched.reset();
  selected_ = -1;
  stamped_second_ = 0;
}

void AppendLog::append(int first_database, int last_database, std::string_view bytes) {
  WriteLog& log = write_log_;
  const size_t before = pending_.size();
  if (before == 0) {
    const int64_t now_ms = clock_.monotonic_ms();
    if (unsynced_.empty() || (now_ms - unsynced_.back().ms >= kUnsyncedMarkGapMs &&
                              unsynced_.size() < kMostUnsyncedMarks)) {
      unsynced_.push_back({log.appended, now_ms});
    }
  }
  if (const int64_t second = keyspace_.now_ms() / 1000;
      settings_.aof_timestamp_enabled && second > stamped_second_) {
    stamped_second_ = second;
    pending_.append(fmt::format("#TS:{}\r\n", second));
  }
  if (first_database != selected_) {
    const NumberText number(int64_t{first_database});
    append_command(pending_, std::array<std::string_view, 2>{"SELECT", number});
  }
  selected_ = last_database;
  pending_.append(bytes);
  log.appended += pending_.size() - before;
  log.full |= log.appended - report_.written >= static_cast<uint64_t>(settings_.aof_buffer_limit);
}

void AppendLog::withhold_replies() {
  // A closed log counts no bytes, so later writers must find a position that is not acknowledged.
  if (!is_open()) ++write_log_.appended;
  withholding_ = true;
}

uint64_t AppendLog::position() const { return write_log_.appended; }

bool AppendLog::syncs_always() const {
  return settings_.appendfsync == AppendFsync::kAlways && !syncs_suspended_;
}

void AppendLog::hand_over() {
  follow_sync_setting();
  if (!pending_.empty()) writer_->write(pending_, syncs_always());
}

void AppendLog::poll() {
  if (is_open()) {
    hand_over();
    report_ = writer_->report();
    if (report_.synced == write_log_.appended) unsynced_.clear();
    while (unsynced_.size() > 1 && unsynced_[1].position <= report_.synced) unsynced_.pop_front();
    sync_if_overdue();
  }
  publish();
}

void AppendLog::follow_sync_setting() {
  const bool on_timer = settings_.appendfsync == AppendFsync::kEverySecond && !syncs_suspended_;
  if (std::exchange(syncs_on_timer_, on_timer) == on_timer) return;
  writer_->set_sync_delay(on_timer ? std::optional(kSyncDelayMs) : std::nullopt);
}

void AppendLog::sync_if_overdue() {
  const bool syncs = settings_.appendfsync != AppendFsync::kNo;
  const int64_t age_ms = unsynced_.empty() || !syncs || syncs_suspended_
                             ? 0
                             : clock_.monotonic_ms() - unsynced_.front().ms;
  const bool late = age_ms >= kLateSyncMs && !report_.write_error;
  if (late && !sync_is_late_) {
    ++late_syncs_;
    log::warning("The disk is slow: writes from {} ms ago are not synced to the AOF yet", age_ms);
  }
  sync_is_late_ = late;

  // The writer's timer misses bytes that came before a change of setting, and counts from a write
  // that a slow disk may have delayed.
  const bool overdue = syncs_always() || age_ms >= kOverdueSyncMs;
  if (overdue && !report_.sync_running && report_.synced != report_.written) writer_->start_sync();
}

void AppendLog::sync_soon() {
  if (is_open() && !report_.sync_running && report_.synced != report_.written)
    writer_->start_sync();
}

void AppendLog::publish() {
  WriteLog& log = write_log_;
  if (!withholding_) {
    const uint64_t safe = syncs_always() ? report_.synced : report_.written;
    log.acknowledged = std::max(log.acknowledged, is_open() ? safe : log.appended);
  }
  log.synced =
      is_open() && !withholding_ && !report_.broken ? std::optional(report_.synced) : std::nullopt;
  log.buffer_bytes = is_open() ? log.appended - report_.written : 0;
  // While the disk fails, readers are not held, so that an operator can still get INFO.
  log.holds_readers =
      is_open() && syncs_always() && !withholding_ && !report_.write_error && !report_.broken;
  const auto limit = static_cast<uint64_t>(settings_.aof_buffer_limit);
  const bool full = is_open() && log.appended - report_.written >= std::max<uint64_t>(limit, 1);
  if (std::exchange(log.full, full) && !full) clients_.resume_postponed();
}

void AppendLog::retry_failed_write() {
  if (is_open() && report_.write_error) writer_->retry();
}

void AppendLog::flush() {
  if (!is_open()) return;
  hand_over();
  writer_->retry();
  storage_.log_writer.drain();
  storage_.log_syncer.drain();
  writer_->start_sync();
  storage_.log_syncer.drain();
  poll();
}

void AppendLog::write_info(InfoText& info) const {
  const uint64_t appended = write_log_.appended;
  info.field("aof_buffer_length", is_open() ? appended - report_.written : 0);
  info.field("aof_pending_bio_fsync", report_.sync_running ? 1 : 0);
  info.field("aof_delayed_fsync", late_syncs_);
  // Under `no` the kernel writes when it likes, and does not say when that was.
  if (!is_open() || settings_.appendfsync == AppendFsync::kNo) return;
  info.field("aof_unsynced_bytes", appended - report_.synced);
  info.field("aof_unsynced_milliseconds",
             unsynced_.empty() ? 0 : clock_.monotonic_ms() - unsynced_.front().ms);
}

}  // namespace cowbell
