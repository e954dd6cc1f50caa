#pragma once

// The checks behind `cowbell doctor`.

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/sources/kernel/probes.h"

namespace cowbell::agent {

enum class Severity : uint8_t { kOk, kNote, kWarning, kCritical };
inline constexpr std::array<std::string_view, 4> kSeverityNames{"ok", "note", "warning",
                                                                "critical"};
inline std::string_view name_of(Severity severity) { return kSeverityNames[size_t(severity)]; }

struct Finding {
  std::string check;  // At most one finding of a target, or of the host, has it.
  Severity severity = Severity::kOk;
  std::string evidence;
  std::string fix;
};

std::vector<Finding> examine_host(const Host& host, const std::vector<ProbeStatus>& probes);
void examine_discovery(int servers_left_out, std::vector<Finding>& findings);
// Its link to its primary, its cluster, what it monitors as a Sentinel, its need of I/O threads,
// and the clients it refuses.
void examine_service(const TargetState& state, int64_t now_unix_ms, std::vector<Finding>& findings);
std::vector<Finding> examine_target(const TargetState& state, const KernelFigures& kernel,
                                    int64_t now_unix_ms);

}  // namespace cowbell::agent
