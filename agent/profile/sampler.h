#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "agent/sources/kernel/bpf_object.h"
#include "agent/sources/kernel/shared_maps.h"
#include "probes/stacks.h"

namespace cowbell::agent {

// Samples one process's copying faults, with probes of its own: the agent's go on undisturbed.
class Sampler {
 public:
  using Consumer = std::function<void(const cowbell_stack_sample&)>;

  static Result<std::unique_ptr<Sampler>> start(int pid, Consumer consumer);

  std::string_view mechanism() const { return mechanism_; }
  // Gives the consumer the samples that are waiting.
  void drain();
  // Takes no more samples, and drains.
  void stop();
  // Whether a child that was forked since start() has ended since the last call.
  bool child_ended();

  uint64_t faults() const { return maps_->counters(0).totals.cow_faults; }
  uint64_t copied_bytes() const { return maps_->counters(0).totals.cow_copied_bytes; }
  // About how many faults went unsampled because the buffer was full.
  uint64_t lost_faults() const { return maps_->globals().lost_samples; }

 private:
  Status attach_processes(const KernelSupport& kernel);
  Status attach_faults(const KernelSupport& kernel);

  Consumer consumer_;
  std::string_view mechanism_;
  BpfObject processes_;
  BpfObject faults_;
  std::unique_ptr<SharedMaps> maps_;
  std::shared_ptr<ring_buffer> samples_;
};

}  // namespace cowbell::agent
