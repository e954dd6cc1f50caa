#pragma once

// How busy a server's command thread is, and how much more CPU the server could have.

#include <cstdint>
#include <optional>
#include <string>

#include "agent/sources/process.h"
#include "common/cgroup.h"

namespace cowbell::agent {

// In cores.
struct CpuUse {
  double command_thread_user = 0;
  double command_thread_kernel = 0;
  double spare = 0;  // Idle among the CPUs that it may use, and within its cgroup's limit.
};

class CpuMeter {
 public:
  // The mean over the last full period of five seconds; nothing before one has passed.
  std::optional<CpuUse> measure(const std::string& root, const Process& process,
                                const Cgroup& cgroup, int64_t now_us);

 private:
  // In clock ticks.
  struct Reading {
    pid_t pid = 0;
    int64_t at_us = 0;
    int64_t user = 0;
    int64_t kernel = 0;
    std::string cpus;
    int64_t idle = 0;
  };

  Reading last_;
  std::optional<CpuUse> use_;
};

}  // namespace cowbell::agent
