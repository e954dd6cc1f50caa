#pragma once

// The directives that say which CPUs the server runs on, and what the kernel should kill first.

#include <sched.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cowbell {

struct Directive;

enum class OomScoreMode : uint8_t { kNo, kRelative, kAbsolute };

struct CpuList {
  std::string text;  // Such as "0,2-7:2".
  std::optional<cpu_set_t> cpus;
};

struct PlacementSettings {
  CpuList server_cpulist;
  CpuList bio_cpulist;
  CpuList bgsave_cpulist;
  CpuList aof_rewrite_cpulist;
  OomScoreMode oom_score_adj = OomScoreMode::kNo;
  std::array<int64_t, 3> oom_score_adj_values{0, 200, 800};  // A primary, a replica and a child.
};

std::vector<Directive> directives_of(PlacementSettings& placement);

}  // namespace cowbell
