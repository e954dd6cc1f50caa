#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "agent/sources/kernel/bpf_object.h"
#include "agent/sources/kernel/stall_event.h"
#include "probes/shared.h"
#include "probes/stacks.h"

struct ring_buffer;

namespace cowbell::agent {

// Holds the stacks that the probes take during long turns until a turn ends as a stall. Most turns
// do not, and their samples make way for newer ones. Not thread-safe.
class TurnSamples {
 public:
  // Both must outlive it.
  static Result<std::unique_ptr<TurnSamples>> open(const BpfObject& scheduler,
                                                   const cowbell_globals& globals);

  // Polls readable when the kernel's buffer needs emptying.
  int descriptor() const;
  void drain();
  std::vector<StackSample> take(uint32_t thread, uint64_t turn);

 private:
  struct Turn {
    std::vector<StackSample> samples;
    size_t bytes = 0;
    uint64_t added = 0;  // The count of samples when it last got one.
  };

  void keep(const cowbell_turn_sample& raw);
  std::vector<std::string> kernel_frames(const cowbell_turn_sample& raw);
  const std::string& name_of(uint64_t address);

  const cowbell_globals* globals_ = nullptr;
  int naming_program_ = -1;
  std::shared_ptr<ring_buffer> ring_;
  std::map<std::pair<uint32_t, uint64_t>, Turn> turns_;
  size_t bytes_ = 0;
  uint64_t samples_seen_ = 0;
  std::unordered_map<uint64_t, std::string> names_;
};

}  // namespace cowbell::agent
