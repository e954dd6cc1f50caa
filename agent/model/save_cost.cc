#include "agent/model/save_cost.h"

#include <algorithm>

namespace cowbell::agent {
namespace {

bool is_cowbell(const Info& info) { return info.product() == "cowbell"; }

}  // namespace

void SaveCost::raise_to(int64_t bytes) { peak_bytes_ = std::max(peak_bytes_.value_or(0), bytes); }

void SaveCost::take_reading(const SaveMemory& reading, const ServerPoll* before) {
  if (!parent_at_fork_) {
    parent_at_fork_ = reading.inherited_bytes;
    // Cowbell keeps its buffers and its heap's records out of the fork, so the child tells too
    // little.
    if (before != nullptr && is_cowbell(before->info)) {
      const int64_t earlier =
          before->info.integer("used_memory_rss").value_or(0) + reading.rss_correction_bytes;
      parent_at_fork_ = std::max(*parent_at_fork_, std::min(earlier, reading.parent_bytes));
    }
    doubtful_bytes_ = std::max<int64_t>(reading.parent_bytes - *parent_at_fork_, 0);
  }
  const int64_t parent_growth = reading.parent_bytes - *parent_at_fork_;
  least_parent_growth_ = std::min(least_parent_growth_, parent_growth);
  raise_to(parent_growth + reading.child_bytes);
}

void SaveCost::take_copies(int64_t bytes) {
  if (!parent_at_fork_) raise_to(bytes);
}

void SaveCost::take_report(const Info& info, int64_t bytes, bool final) {
  if (bytes <= 0) return;
  if (!is_cowbell(info)) {
    // Redis and Valkey report the most that only the child has held. That may have been when the
    // parent had let the most go.
    raise_to(bytes + least_parent_growth_);
  } else if (final) {
    // It measures from the very moment of the fork, but its readings may miss a peak that ours saw.
    const int64_t seen = parent_at_fork_ ? peak_bytes_.value_or(0) - doubtful_bytes_ : 0;
    peak_bytes_ = std::max(bytes, seen);
  } else {
    raise_to(bytes);
  }
}

}  // namespace cowbell::agent
