#pragma once

// `root`, here and in the other sources, is the folder that holds proc and sys: "" on a real host.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.h"
#include "common/result.h"

namespace cowbell::agent {

// From /proc/PID/status, which costs the process nothing to read, unlike smaps.
struct ProcessStatus {
  static ProcessStatus parse(std::string_view text);

  std::optional<int64_t> resident_bytes;
  std::optional<int64_t> anonymous_bytes;
  std::optional<int64_t> page_table_bytes;
  // False after PR_SET_THP_DISABLE. Linux reports it from 5.0 on.
  std::optional<bool> thp_enabled;
  bool stopped = false;  // By a signal or a debugger.
  // The pid that the process sees for itself, in its own namespace.
  std::optional<int64_t> own_pid;
};

// A process, held by a pidfd so that another that takes its pid is never mistaken for it.
// Safe to use from any thread.
class Process {
 public:
  struct Ticks {
    int64_t user = 0;
    int64_t kernel = 0;
  };

  static Result<Process> open(const std::string& root, pid_t pid);
  Process(std::string root, pid_t pid, Descriptor pidfd)
      : root_(std::move(root)), pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid() const { return pid_; }
  int pidfd() const { return pidfd_.get(); }
  bool alive() const;

  // A file under /proc/PID. Fails once the process has gone.
  Result<std::string> read(std::string_view file) const;
  Result<ProcessStatus> status() const;
  // User and system time, in clock ticks.
  std::optional<int64_t> cpu_ticks() const;
  std::optional<Ticks> first_thread_ticks() const;
  // Those that the main thread forked and has not reaped. On a kernel without
  // CONFIG_PROC_CHILDREN this reads a file of every process.
  std::vector<pid_t> children() const;

 private:
  std::string root_;
  pid_t pid_;
  Descriptor pidfd_;
};

std::vector<pid_t> all_pids(const std::string& root);

}  // namespace cowbell::agent
