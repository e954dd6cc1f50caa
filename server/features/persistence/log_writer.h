#pragma once

// Takes the log's bytes to the disk without the command thread ever waiting for it. One thread
// writes and another syncs, so that a slow sync does not hold up the writes that replies wait for.
//
// A failed write is cut back to the last whole command and can be tried again. A failed sync
// cannot: the kernel may have dropped the pages, and would report the next sync as a success. The
// writer is then broken for good.

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "server/formats/io/file_system.h"
#include "server/store/memory/buffer.h"

namespace cowbell {
class Worker;
}

namespace cowbell::aof {

// Its jobs keep it alive, so its owner may let go at any time.
class LogWriter : public std::enable_shared_from_this<LogWriter> {
 public:
  using Opener = std::function<Result<std::unique_ptr<File>>()>;
  struct Threads {
    Worker& writer;
    Worker& syncer;
    std::function<void()> on_news;  // Called on either, when report() has changed.
  };
  struct Report {
    // Positions in the log, which go on from the one given to the constructor.
    uint64_t written = 0;
    uint64_t synced = 0;
    bool sync_running = false;
    std::optional<Error> write_error;  // Until a retry() succeeds.
    std::optional<Error> broken;
    std::optional<Status> switched;  // The outcome of the latest switch_file(), once it has one.
  };

  // Without a file, switch_file() must come first.
  LogWriter(Threads threads, uint64_t position, std::unique_ptr<File> file = nullptr);

  // Takes the bytes, which are whole commands.
  void write(Buffer& bytes, bool then_sync);
  // After the bytes so far, syncs the file and goes on in another. If that cannot be opened, it
  // goes on in the same one.
  void switch_file(Opener open);
  // Has each write synced within this long, whatever its caller does meanwhile. Nothing: never.
  void set_sync_delay(std::optional<int64_t> delay_ms);
  void start_sync();
  void retry();
  // Has what is left written and synced, with no more switches.
  void close();
  Report report() const;

 private:
  struct Step {
    Buffer bytes;
    bool then_sync = false;
    Opener open;  // Instead of bytes.
  };

  void start_writing();
  void run_steps();
  void start_timer();
  void sync_and_report();
  Status append(std::string_view bytes);
  Status switch_now(const Opener& open);
  void sync();

  Threads threads_;
  std::mutex syncing_;  // Of two syncs at once, only one would learn of an error.

  mutable std::mutex mutex_;
  std::shared_ptr<File> file_;  // Changed only by the writing thread.
  std::deque<Step> steps_;
  Buffer spare_;
  bool writing_ = false;
  std::optional<int64_t> sync_delay_ms_;
  bool timer_runs_ = false;
  Report report_;

  // The writing thread's own.
  std::optional<uint64_t> whole_size_;
  bool needs_cutting_ = false;
};

}  // namespace cowbell::aof
