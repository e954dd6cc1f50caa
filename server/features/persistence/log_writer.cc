#include "server/features/persistence/log_writer.h"

#include <algorithm>

#include "common/worker.h"

namespace cowbell::aof {
namespace {

constexpr size_t kLargestSpareBuffer = size_t{1} << 20;

}  // namespace

LogWriter::LogWriter(Threads threads, uint64_t position, std::unique_ptr<File> file)
    : threads_(std::move(threads)),
      file_(std::move(file)),
      report_{.written = position, .synced = position} {}

LogWriter::Report LogWriter::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

void LogWriter::write(Buffer& bytes, bool then_sync) {
  const std::lock_guard lock(mutex_);
  if (steps_.empty() || steps_.back().open) {
    std::swap(steps_.emplace_back().bytes, bytes);
    std::swap(bytes, spare_);
  } else {
    steps_.back().bytes.append(bytes.view());
    bytes.clear();
  }
  steps_.back().then_sync = then_sync;
  if (!report_.write_error) start_writing();
}

void LogWriter::switch_file(Opener open) {
  const std::lock_guard lock(mutex_);
  report_.switched.reset();
  steps_.emplace_back().open = std::move(open);
  start_writing();
}

void LogWriter::retry() {
  const std::lock_guard lock(mutex_);
  start_writing();
}

void LogWriter::close() {
  const std::lock_guard lock(mutex_);
  std::erase_if(steps_, [](const Step& step) { return step.open != nullptr; });
  start_writing();
  // Behind the writes, and the last owner: closing a deleted file is what frees its blocks.
  threads_.writer.post([self = shared_from_this()] { self->sync(); });
}

void LogWriter::start_writing() {
  if (steps_.empty() || std::exchange(writing_, true)) return;
  threads_.writer.post([self = shared_from_this()] { self->run_steps(); });
}

void LogWriter::start_sync() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(report_.sync_running, true)) return;
  threads_.syncer.post([self = shared_from_this()] { self->sync_and_report(); });
}

void LogWriter::set_sync_delay(std::optional<int64_t> delay_ms) {
  const std::lock_guard lock(mutex_);
  sync_delay_ms_ = delay_ms;
}

void LogWriter::start_timer() {
  if (!sync_delay_ms_ || std::exchange(timer_runs_, true)) return;
  threads_.syncer.post_after(*sync_delay_ms_, [weak = weak_from_this()] {
    const std::shared_ptr<LogWriter> self = weak.lock();
    if (self == nullptr) return;
    {
      const std::lock_guard lock(self->mutex_);
      self->timer_runs_ = false;
      if (!self->sync_delay_ms_) return;
      self->report_.sync_running = true;
    }
    self->sync_and_report();
  });
}

void LogWriter::sync_and_report() {
  sync();
  {
    const std::lock_guard lock(mutex_);
    report_.sync_running = false;
  }
  threads_.on_news();
}

void LogWriter::run_steps() {
  std::unique_lock lock(mutex_);
  while (!steps_.empty() && !report_.broken) {
    Step step = std::move(steps_.front());
    steps_.pop_front();
    lock.unlock();
    const Status done = step.open ? switch_now(step.open) : append(step.bytes.view());
    lock.lock();
    if (step.open) {
      // A later switch is the one that is waited for now.
      const auto switches = [](const Step& later) { return later.open != nullptr; };
      if (std::none_of(steps_.begin(), steps_.end(), switches)) report_.switched = done;
      if (!done && file_ == nullptr) report_.broken = done.error();
    } else if (!done) {
      report_.write_error = done.error();
      steps_.push_front(std::move(step));
      threads_.on_news();
      break;
    } else {
      report_.write_error.reset();
      report_.written += step.bytes.size();
      if (!step.then_sync) start_timer();
      step.bytes.clear();
      if (step.bytes.capacity() <= kLargestSpareBuffer) std::swap(spare_, step.bytes);
    }
    lock.unlock();
    if (step.then_sync) sync();
    threads_.on_news();
    lock.lock();
  }
  writing_ = false;
}

Status LogWriter::append(std::string_view bytes) {
  if (file_ == nullptr) return fail("the log was closed before it had a file");
  if (!whole_size_) {
    const Result<uint64_t> size = file_->size();
    COWBELL_TRY(size);
    whole_size_ = *size;
  }
  if (needs_cutting_) COWBELL_TRY(file_->truncate(*whole_size_));
  Status written = file_->write(bytes);
  if (written) *whole_size_ += bytes.size();
  needs_cutting_ = !written && !file_->truncate(*whole_size_);
  return written;
}

Status LogWriter::switch_now(const Opener& open) {
  // Otherwise a power cut could keep the new file's start and lose the old one's end.
  sync();
  if (const std::optional<Error> broken = report().broken) return Failure(*broken);
  Result<std::unique_ptr<File>> opened = open();
  COWBELL_TRY(opened);
  std::shared_ptr<File> file = std::move(*opened);
  whole_size_.reset();
  const std::lock_guard lock(mutex_);
  file_.swap(file);
  return {};
}

void LogWriter::sync() {
  const std::lock_guard alone(syncing_);
  std::unique_lock lock(mutex_);
  if (report_.broken || report_.synced == report_.written) return;
  const uint64_t position = report_.written;
  const std::shared_ptr<File> file = file_;
  lock.unlock();
  const Status synced = file->sync();
  lock.lock();
  if (synced) {
    report_.synced = position;
  } else {
    report_.broken = synced.error();
  }
  lock.unlock();
}

}  // namespace cowbell::aof
