#include "common/log.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "common/descriptor.h"
#include "common/worker.h"

namespace cowbell::log {
namespace {

constexpr size_t kMostQueuedBytes = size_t{1} << 20;
constexpr std::chrono::seconds kLongestFlush{1};

Descriptor open_for_append(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644));
}

void write_line(const std::string& path, std::string_view line) {
  const Descriptor file = path.empty() ? Descriptor() : open_for_append(path);
  // There is nowhere left to report a line that cannot be written.
  std::ignore = ::write(file ? file.get() : STDOUT_FILENO, line.data(), line.size());
}

// A pipe, a socket or a terminal takes a line only when its reader makes room.
bool has_a_reader(const std::string& path) {
  struct stat facts {};
  const int failed = path.empty() ? fstat(STDOUT_FILENO, &facts) : stat(path.c_str(), &facts);
  return failed == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

// Does the writes that may wait for a reader on a thread of its own, and drops those that do not
// fit meanwhile.
class Queue {
 public:
  // `write` is told how many lines were dropped just before its own.
  void post(size_t bytes, std::function<void(uint64_t dropped)> write) {
    const std::lock_guard lock(mutex_);
    if (bytes_ != 0 && bytes_ + bytes > kMostQueuedBytes) {
      ++dropped_;
      return;
    }
    // No thread outlives daemon(). This one is never joined, since it may be stuck for good.
    if (std::exchange(pid_, getpid()) != getpid()) worker_ = start_worker_thread("log").release();
    bytes_ += bytes;
    worker_->post([this, bytes, write = std::move(write), dropped = std::exchange(dropped_, 0)] {
      write(dropped);
      const std::lock_guard written(mutex_);
      bytes_ -= bytes;
      emptied_.notify_all();
    });
  }

  void flush() {
    std::unique_lock lock(mutex_);
    emptied_.wait_for(lock, kLongestFlush, [this] { return bytes_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  Worker* worker_ = nullptr;
  pid_t pid_ = 0;
  size_t bytes_ = 0;
  uint64_t dropped_ = 0;
};

class Sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set_path(const std::string& path) {
    const std::lock_guard lock(mutex_);
    path_ = path;
  }

  Queue to_reader;
  Queue to_syslog;
  std::string syslog_ident;  // Empty while syslog is off.

 private:
  static std::string loss_notice(uint64_t dropped) {
    return fmt::format("{} lines of the log were dropped, since nobody read them", dropped);
  }

  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    const std::string line(formatted.data(), formatted.size());
    if (has_a_reader(path_)) {
      to_reader.post(line.size(), [path = path_, line](uint64_t dropped) {
        write_line(path, dropped == 0 ? line : loss_notice(dropped) + "\n" + line);
      });
    } else {
      write_line(path_, line);
    }
    if (syslog_ident.empty()) return;
    const int priority = std::array{LOG_DEBUG, LOG_DEBUG, LOG_INFO, LOG_WARNING}[message.level];
    to_syslog.post(line.size(), [priority, text = fmt::to_string(message.payload)](uint64_t lost) {
      if (lost != 0) syslog(LOG_WARNING, "%s", loss_notice(lost).c_str());
      syslog(priority, "%s", text.c_str());
    });
  }
  void flush_() override {}

  std::string path_;
};

struct Output {
  Output() {
    logger.set_pattern("%P %Y-%m-%d %H:%M:%S.%e %l: %v");
    std::atexit(flush);
  }

  std::shared_ptr<Sink> sink = std::make_shared<Sink>();
  spdlog::logger logger{"", sink};
};

// Never destroyed, since its threads are never joined.
Output& output() {
  static auto* const instance = new Output;
  return *instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  using namespace spdlog::level;
  return std::array{trace, debug, info, warn, off}[static_cast<size_t>(level)];
}

}  // namespace

void set_level(Level level) { output().logger.set_level(to_spdlog(level)); }

Status set_file(const std::string& path) {
  if (!path.empty() && !has_a_reader(path) && !open_for_append(path)) {
    return fail_errno("cannot open the log file " + path, errno);
  }
  output().sink->set_path(path);
  return {};
}

void copy_to_syslog(const std::string& ident, int facility) {
  std::string& kept = output().sink->syslog_ident = ident.empty() ? "cowbell" : ident;
  openlog(kept.c_str(), LOG_PID, facility);
}

void flush() {
  output().sink->to_reader.flush();
  output().sink->to_syslog.flush();
}

void write(Level level, std::string_view message) {
  if (!output().logger.should_log(to_spdlog(level))) return;
  std::string line;
  for (const char character : message) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += character;
    }
  }
  output().logger.log(to_spdlog(level), spdlog::string_view_t(line));
}

}  // namespace cowbell::log
