#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/sources/kernel/bpf_object.h"
#include "agent/sources/kernel/probes.h"
#include "agent/sources/kernel/recipes.h"

namespace cowbell::agent {

// Attaches each probe by the first of its recipes that works, and remembers why others did not.
class Attachments {
 public:
  explicit Attachments(const ProbeOptions& options);

  // Detaches all, and gives `obstacle` as the reason.
  void abandon(const std::string& obstacle);

  bool has(Probe probe) const { return mechanisms_[size_t(probe)].has_value(); }
  const std::vector<ProbeStatus>& statuses() const { return statuses_; }
  // The programs that `probe` is attached by, if that is by `mechanism`; otherwise null.
  const BpfObject* programs_of(Probe probe, Mechanism mechanism) const;
  // Attach and detach the programs that are kept for an occasion.
  void arm(Occasion occasion);
  void disarm(Occasion occasion);
  // Whether the latest arm() finished after that moment, or failed.
  bool armed_after(Occasion occasion, uint64_t moment_ns) const;
  // Owns the maps that all the probes share. Requires has(Probe::kProcesses).
  const BpfObject& core() const { return groups_.at(core_prefix_).value(); }

 private:
  ProbeStatus attach(Probe probe, const KernelSupport& kernel);
  Status follow(const Recipe& recipe, const KernelSupport& kernel);
  Result<BpfObject> load(const ProgramGroup& group, const KernelSupport& kernel) const;

  ProbeOptions options_;
  std::string_view core_prefix_;
  std::map<std::string_view, Result<BpfObject>> groups_;  // By prefix.
  std::array<std::optional<Mechanism>, kProbeNames.size()> mechanisms_;
  std::vector<ProbeStatus> statuses_;
  std::vector<std::pair<Occasion, BpfObject*>> occasional_;  // In the order of their probes.
  std::map<Occasion, uint64_t> armed_ns_;
};

}  // namespace cowbell::agent
