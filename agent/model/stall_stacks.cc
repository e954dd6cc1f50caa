#include "agent/model/stall_stacks.h"

#include <algorithm>
#include <map>

namespace cowbell::agent {
namespace {

constexpr size_t kLeadingStacks = 16;
constexpr size_t kMostFramesKept = 48;

StallPart part_of(const StackSample& sample) {
  if (sample.blocked) return StallPart::kBlocked;
  return sample.in_kernel ? StallPart::kKernel : StallPart::kUser;
}

// Recursion, and a run of functions that have no names, show as one frame.
std::vector<std::string> frames_of(const StackSample& sample) {
  std::vector<std::string> frames;
  for (const UserFrame& frame : sample.user_frames) frames.push_back(frame.name);
  for (const std::string& frame : sample.kernel_frames) frames.push_back(frame + "_[k]");
  frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
  if (frames.empty()) frames.emplace_back("[unknown]");
  return frames;
}

}  // namespace

StallStacks::StallStacks(const StallEvent* turn) {
  if (turn == nullptr) return;
  samples_ = turn->samples;
  std::array<uint64_t, 2> sampled{};
  for (const StackSample& sample : samples_) sampled[sample.blocked ? 1 : 0] += sample.weight_ns;
  const std::array spent{turn->account.running_ns, turn->account.blocked_ns};
  for (size_t i = 0; i < spent.size(); ++i) {
    seconds_per_ns_[i] = ns_to_seconds(spent[i]) / static_cast<double>(std::max(sampled[i], 1UL));
  }
}

double StallStacks::seconds_of(const StackSample& sample) const {
  return static_cast<double>(sample.weight_ns) * seconds_per_ns_[sample.blocked ? 1 : 0];
}

double StallStacks::seconds_where(const Filter& filter) const {
  double seconds = 0;
  for (const StackSample& sample : samples_) seconds += filter(sample) ? seconds_of(sample) : 0;
  return seconds;
}

const StackSample* StallStacks::heaviest(const Filter& filter) const {
  const StackSample* found = nullptr;
  for (const StackSample& sample : samples_) {
    if (filter(sample) && (found == nullptr || seconds_of(sample) > seconds_of(*found))) {
      found = &sample;
    }
  }
  return found;
}

bool StallStacks::named() const {
  return std::ranges::any_of(samples_, [](const StackSample& sample) {
    return std::ranges::any_of(sample.user_frames,
                               [](const UserFrame& frame) { return frame.name == "main"; });
  });
}

std::vector<StallStack> StallStacks::leading() const {
  using Key = std::pair<StallPart, std::vector<std::string>>;
  std::map<Key, double> merged;
  for (const StackSample& sample : samples_) {
    std::vector<std::string> frames = frames_of(sample);
    frames.resize(std::min(frames.size(), kMostFramesKept));
    merged[{part_of(sample), std::move(frames)}] += seconds_of(sample);
  }
  // The lightest stack gives up its innermost frame, until it falls in with another.
  while (merged.size() > kLeadingStacks) {
    auto lightest = merged.extract(std::ranges::min_element(merged, {}, [](const auto& entry) {
      return entry.first.second.empty() ? 1e18 : entry.second;
    }));
    lightest.key().second.pop_back();
    merged[lightest.key()] += lightest.mapped();
  }
  std::vector<StallStack> stacks;
  for (const auto& [key, seconds] : merged) {
    std::string frames;
    for (const std::string& frame : key.second) frames += (frames.empty() ? "" : ";") + frame;
    stacks.push_back({key.first, seconds, frames.empty() ? "[other]" : frames});
  }
  std::ranges::stable_sort(stacks, std::greater(), &StallStack::seconds);
  return stacks;
}

bool has_kernel_frame(const StackSample& sample, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(sample.kernel_frames, [&](const std::string& frame) {
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return frame.find(part) != std::string::npos; });
  });
}

}  // namespace cowbell::agent
