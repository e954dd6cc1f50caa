#include "agent/sources/kernel/save_hooks.h"

#include <utility>

#include "agent/sources/kernel/decode.h"

namespace cowbell::agent {
namespace {

// Some kernels go on copying split huge pages after the child has gone.
constexpr uint64_t kCopyLullNs = 2'000'000'000;
constexpr uint64_t kLongestCopyingNs = 60'000'000'000;
// The end of a fork may be lost.
constexpr uint64_t kLongestForkNs = 30'000'000'000;

}  // namespace

void SaveHooks::fork_begun(TargetId target, uint64_t now_ns) {
  forking_.insert(target);
  saving_.insert(target);
  fork_begun_ns_ = child_seen_ns_ = copy_seen_ns_ = now_ns;
  if (!std::exchange(follows_copies_, true)) attached_.arm(Occasion::kWhileCopying);
  if (!std::exchange(follows_children_, true)) attached_.arm(Occasion::kWhileChildLives);
}

uint64_t SaveHooks::copies() const {
  uint64_t total = 0;
  for (const TargetId target : saving_)
    total += read_live(maps_.counters(target).totals.cow_faults);
  return total;
}

void SaveHooks::review(uint64_t now_ns) {
  if (!follows_copies_) return;
  if (now_ns - fork_begun_ns_ > kLongestForkNs) forking_.clear();
  if (!forking_.empty() || maps_.has_children()) {
    child_seen_ns_ = copy_seen_ns_ = now_ns;
    return;
  }
  if (std::exchange(follows_children_, false)) attached_.disarm(Occasion::kWhileChildLives);
  if (const uint64_t now = copies(); std::exchange(copies_, now) != now) copy_seen_ns_ = now_ns;
  if (now_ns - copy_seen_ns_ < kCopyLullNs && now_ns - child_seen_ns_ < kLongestCopyingNs) return;
  attached_.disarm(Occasion::kWhileCopying);
  saving_.clear();
  follows_copies_ = false;
}

}  // namespace cowbell::agent
