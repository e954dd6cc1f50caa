#include <fmt/core.h>

#include "agent/tuner/rules.h"
#include "common/kernel.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kEarlyWritebackBytes = 64 << 20;
constexpr int64_t kRoomyDirtyBytes = 512 << 20;

// The kernel takes a ratio of the memory that is free or holds files.
int64_t dirty_limit_bytes(const Evidence& evidence) {
  std::string_view value = evidence.value;
  if (!value.ends_with('%')) return evidence.value_as_number();
  value.remove_suffix(1);
  return evidence.state.host->available_bytes.value_or(0) / 100 * parse_int64(value).value_or(0);
}

std::optional<Proposal> propose_overcommit(const Evidence& evidence) {
  if (evidence.value == "1") return std::nullopt;
  const char* gain = "A fork is no longer refused for memory that the child will never use.";
  for (const SaveRecord* save : evidence.recent_saves()) {
    if (save->outcome == SaveOutcome::kFailed &&
        save->detail.find("Cannot allocate memory") != std::string::npos) {
      return Proposal{"1", "A save failed: " + save->detail, gain};
    }
  }
  if (evidence.value != "2") return std::nullopt;
  const std::string meminfo = read_file(evidence.root + "/proc/meminfo").value_or("");
  const auto limit = number_after(meminfo, "CommitLimit:");
  const auto committed = number_after(meminfo, "Committed_AS:");
  const int64_t needed = evidence.state.status.anonymous_bytes.value_or(0) >> 10;
  if (!limit || !committed || *committed + needed <= *limit) return std::nullopt;
  return Proposal{"1",
                  fmt::format("A fork must commit at least {} MiB, and the kernel allows {} more.",
                              needed >> 10, std::max<int64_t>(0, *limit - *committed) >> 10),
                  gain};
}

std::optional<Proposal> propose_dirty_background(const Evidence& evidence) {
  const int64_t bytes = dirty_limit_bytes(evidence);
  const Trouble stalls = evidence.stalls_during_saves(StallCause::kDisk);
  if (bytes <= 4 * kEarlyWritebackBytes || !stalls.recurs()) return std::nullopt;
  return Proposal{std::to_string(kEarlyWritebackBytes),
                  fmt::format("{} Writeback starts only at {} MiB of dirty pages.",
                              stalls.told_as("disk stalls during saves"), bytes >> 20),
                  "Writeback starts at 64 MiB, so a sync queues behind less."};
}

std::optional<Proposal> propose_dirty_limit(const Evidence& evidence) {
  const int64_t bytes = dirty_limit_bytes(evidence);
  const Trouble stalls = evidence.stalls_during_saves(StallCause::kDisk);
  if (bytes > kRoomyDirtyBytes / 4 || !stalls.recurs() ||
      evidence.state.host->available_bytes.value_or(0) < 4 * kRoomyDirtyBytes) {
    return std::nullopt;
  }
  return Proposal{std::to_string(kRoomyDirtyBytes),
                  fmt::format("{} The kernel holds back every writer at {} MiB of dirty pages.",
                              stalls.told_as("disk stalls during saves"), bytes >> 20),
                  "A save's burst no longer makes the server's own writes wait."};
}

}  // namespace

std::span<const Rule> kernel_memory_rules() {
  static constexpr std::array kRules{
      Rule{"overcommit-memory", propose_overcommit},
      Rule{"dirty-background", propose_dirty_background},
      Rule{"dirty-limit", propose_dirty_limit},
  };
  return kRules;
}

}  // namespace cowbell::agent
