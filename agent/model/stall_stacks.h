#pragma once

// A stall's samples, as time: they are scaled to the kernel's exact account of the turn.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/records.h"
#include "agent/sources/kernel/stall_event.h"

namespace cowbell::agent {

class StallStacks {
 public:
  using Filter = std::function<bool(const StackSample&)>;

  // `turn` may be null, and must outlive this.
  explicit StallStacks(const StallEvent* turn);

  std::span<const StackSample> samples() const { return samples_; }
  double seconds_of(const StackSample& sample) const;
  double seconds_where(const Filter& filter) const;
  // Null if no sample passes.
  const StackSample* heaviest(const Filter& filter) const;
  // Whether the server's own functions are known.
  bool named() const;
  // The heaviest distinct stacks. Lighter ones are folded into their callers or "[other]".
  std::vector<StallStack> leading() const;

 private:
  std::span<const StackSample> samples_;
  std::array<double, 2> seconds_per_ns_{};  // Running, and blocked.
};

// Whether a frame's name contains one of `parts`.
bool has_kernel_frame(const StackSample& sample, std::initializer_list<std::string_view> parts);

inline double ns_to_seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

}  // namespace cowbell::agent
