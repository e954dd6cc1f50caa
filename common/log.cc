#include "common/log.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/syslog_sink.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "common/descriptor.h"

namespace cowbell::log {
namespace {

Descriptor open_for_append(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644));
}

class ReopeningSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void set_path(const std::string& path) {
    const std::lock_guard lock(mutex_);
    path_ = path;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    const Descriptor file = path_.empty() ? Descriptor() : open_for_append(path_);
    // There is nowhere left to report a line that cannot be written.
    std::ignore = ::write(file ? file.get() : STDOUT_FILENO, line.data(), line.size());
  }
  void flush_() override {}

  std::string path_;
};

struct Output {
  Output() { logger.set_pattern("%P %Y-%m-%d %H:%M:%S.%e %l: %v"); }

  std::shared_ptr<ReopeningSink> sink = std::make_shared<ReopeningSink>();
  spdlog::logger logger{"", sink};
};

Output& output() {
  static Output instance;
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  using namespace spdlog::level;
  return std::array{trace, debug, info, warn, off}[static_cast<size_t>(level)];
}

}  // namespace

void set_level(Level level) { output().logger.set_level(to_spdlog(level)); }

Status set_file(const std::string& path) {
  if (!path.empty() && !open_for_append(path)) {
    return fail_errno("cannot open the log file " + path, errno);
  }
  output().sink->set_path(path);
  return {};
}

void copy_to_syslog(const std::string& ident, int facility) {
  output().logger.sinks().push_back(
      std::make_shared<spdlog::sinks::syslog_sink_mt>(ident, LOG_PID, facility, false));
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
