#include "agent/sources/kernel/stall_event.h"

#include <algorithm>
#include <array>

namespace cowbell::agent {

void thin_samples(std::vector<StackSample>& samples, size_t most) {
  if (samples.size() <= most) return;
  // By `blocked`.
  std::array<uint64_t, 2> total{};
  std::array<uint64_t, 2> passed{};
  for (const StackSample& sample : samples) total[sample.blocked ? 1 : 0] += sample.weight_ns;
  for (StackSample& sample : samples) {
    const size_t kind = sample.blocked ? 1 : 0;
    // A mark lies in the middle of each step, and a sample gets the steps whose marks it covers.
    const uint64_t step = std::max<uint64_t>(total[kind] / most, 1);
    const uint64_t marks_before = (passed[kind] + step / 2) / step;
    passed[kind] += sample.weight_ns;
    sample.weight_ns = ((passed[kind] + step / 2) / step - marks_before) * step;
  }
  std::erase_if(samples, [](const StackSample& sample) { return sample.weight_ns == 0; });
}

}  // namespace cowbell::agent
