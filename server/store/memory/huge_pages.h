#pragma once

// Fork takes time in proportion to the page tables, and huge pages make those 512 times smaller.
// This decides whether the heap may use them, and makes whole again the ones that a save split.

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/kernel.h"
#include "server/store/memory/heap.h"
#include "server/store/memory/spare_chunks.h"

namespace cowbell {

class Worker;

struct HugePageChoice {
  enum class Use { kYes, kNo, kAsTheHostDecides };

  Use use = Use::kNo;
  bool rebuilds = false;
  std::string reason;

  const char* name() const { return use == Use::kYes ? "yes" : use == Use::kNo ? "no" : "host"; }
};

// `wanted` is huge-pages auto, and `only_if_safe` is disable-thp yes. `root` holds /proc and /sys.
HugePageChoice choose_huge_pages(const std::string& root, bool wanted, bool only_if_safe,
                                 bool can_collapse = kernel_can_collapse());

class HugePages {
 public:
  // Applies the choice to a heap that is still empty.
  HugePages(Heap& heap, HugePageChoice choice, Worker& worker);
  ~HugePages();

  const HugePageChoice& choice() const { return choice_; }

  // Rebuilding while a child lives would copy every page that it touched, so this stops it first.
  void before_fork();
  // In the parent, whether or not the fork worked.
  void after_fork();
  void after_child_gone();
  // Rebuilds the chunks that a child has given back, and tries again on those that failed.
  void tick();
  // Gives a few empty chunks back to the kernel. False if there is no more to do for now.
  bool release_some();

  bool rebuilding() const { return rebuilding_; }
  // Chunks in the ranges that the latest rebuild could not make whole.
  size_t failed_chunks() const { return failed_chunks_; }

 private:
  void start_rebuild();
  void rebuild_given_back();
  // On the worker. Returns how many chunks failed, or nothing if the round is over.
  std::optional<size_t> collapse(std::span<const uint32_t> chunks, uint64_t round);
  void cancel_rebuild();

  Heap& heap_;
  HugePageChoice choice_;
  Worker& worker_;
  std::optional<SpareChunks> spares_;
  std::mutex collapsing_;  // Held for each collapse, which must not overlap a fork or a release.
  std::atomic<uint64_t> round_ = 0;
  std::atomic<bool> rebuilding_ = false;
  std::atomic<size_t> failed_chunks_ = 0;
  size_t given_back_seen_ = 0;
  int64_t ticks_until_retry_ = 0;
  int64_t retry_interval_ticks_ = 0;
};

}  // namespace cowbell
