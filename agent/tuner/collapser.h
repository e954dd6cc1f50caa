#pragma once

// Keeps one process's heap on huge pages. A save's writes split them, so a pass over the heap
// follows each save; another, now and then, takes in what the heap has gained.
//
// A step collapses a few neighbouring ranges in one call, since each call makes every CPU drain its
// LRU lists. While the kernel copies a range, the server waits if it touches it or maps memory, so
// each step is followed by a rest of twice its length. A step first looks for a child: collapsing a
// shared range would copy all of it.
//
// Before Linux 6.15 a split huge page stays allocated whole beside the copies of its parts, and
// writes go on copying after the child has gone. There, new ranges are taken on only if the
// headroom can bear that, while ranges that were huge are always rebuilt, which frees the memory.

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/model/target_state.h"
#include "agent/tuner/heap_pages.h"
#include "common/clock.h"

namespace cowbell::agent {

// Why this server's heap must be left alone, if it must.
std::optional<std::string> collapse_obstacle(const TargetState& state);

struct CollapseStatus {
  bool ready = false;  // A pass has ended since the latest fork.
  // The passes that followed the start or a fork.
  int64_t rebuilds = 0;
  int64_t errors = 0;
  double busy_seconds = 0;
  // As of the latest pass.
  int64_t huge_bytes = 0;
  int64_t failed_bytes = 0;
  std::string obstacle;
  bool denied = false;  // The obstacle is a missing privilege.
  std::string harm;     // Once set, nothing more is collapsed.
};

class Collapser {
 public:
  static constexpr int64_t kIdleUs = 100'000;

  // `resumed` is whether an earlier agent collapsed this heap, so that any range may have been
  // huge.
  Collapser(std::unique_ptr<HeapPages> pages, const Clock& clock, bool resumed)
      : pages_(std::move(pages)), clock_(clock), resumed_(resumed) {}

  // Returns how many microseconds to rest before the next step.
  int64_t step(const TargetState& state);
  const CollapseStatus& status() const { return status_; }
  bool may_have_collapsed() const { return resumed_ || collapsed_; }
  HeapPages& pages() { return *pages_; }

 private:
  struct Pass {
    std::deque<uint64_t> ranges;
    std::deque<uint64_t> to_retry;
    int round = 0;
    size_t singly = 0;  // So many of the next ranges failed together, and get a call each.
    int64_t forks = 0;
    int64_t began_unix_ms = 0;
    int64_t resident_before = 0;
    int64_t overhead_before = 0;
    std::optional<std::string> no_new_ranges;  // The reason.
    std::set<uint64_t> huge;
    std::set<uint64_t> still_split;
    int64_t failed = 0;
    int last_error = 0;
  };

  void begin_pass(const TargetState& state, int64_t forks);
  bool is_wanted(const Pass& pass, uint64_t range);
  std::vector<uint64_t> take_run(Pass& pass);
  int64_t collapse_next();
  int64_t end_round(const TargetState& state);
  void look_for_harm(const TargetState& state);
  int64_t give_up_for(int64_t microseconds, std::string obstacle);

  std::unique_ptr<HeapPages> pages_;
  const Clock& clock_;
  bool resumed_;
  bool collapsed_ = false;
  CollapseStatus status_;
  std::optional<Pass> pass_;
  std::set<uint64_t> were_huge_;
  std::optional<int64_t> rebuilt_after_forks_;
  int64_t next_pass_us_ = 0;
  int passes_with_stalls_ = 0;
};

}  // namespace cowbell::agent
