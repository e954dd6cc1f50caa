#include "server/store/memory/huge_pages.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <thread>

#include "common/worker.h"

namespace cowbell {
namespace {

constexpr size_t kChunksPerRelease = 2;
// Each call drains every CPU's lists of pages, so it should cover much; but a fork waits for it.
constexpr size_t kChunksPerCollapse = 16;
constexpr int64_t kFirstRetryTicks = 2;
constexpr int64_t kLastRetryTicks = 4096;

}  // namespace

HugePageChoice choose_huge_pages(const std::string& root, bool wanted, bool only_if_safe,
                                 bool can_collapse) {
  using Use = HugePageChoice::Use;
  if (!wanted) return {Use::kNo, false, "huge-pages is no"};
  const std::optional<std::string> mode = read_huge_page_mode(root);
  if (!mode) return {Use::kNo, false, "this kernel has no transparent huge pages"};
  if (mode == "never") return {Use::kNo, false, "the host's THP mode is never"};
  if (number_after(read_file(root + "/proc/self/status").value_or(""), "THP_enabled:") == 0) {
    return {Use::kNo, false, "the process was started with THP disabled"};
  }
  // Larger ones come with larger base pages, whose page tables are small already.
  if (const size_t bytes = read_huge_page_bytes(root); bytes > kChunkBytes) {
    return {Use::kNo, false,
            "this kernel's huge pages are " + std::to_string(bytes >> 20) +
                " MB, too large for the heap"};
  }
  if (!KernelVersion::read(root).splits_shared_huge_pages()) {
    return {only_if_safe ? Use::kNo : Use::kAsTheHostDecides, false,
            "before Linux 5.8 a write during a save copies a whole huge page"};
  }
  if (!can_collapse) {
    return {Use::kYes, false, "a write during a save copies 4 KB; khugepaged rebuilds split pages"};
  }
  return {Use::kYes, true, "a write during a save copies 4 KB; split pages are rebuilt after it"};
}

HugePages::HugePages(Heap& heap, HugePageChoice choice, Worker& worker)
    : heap_(heap), choice_(std::move(choice)), worker_(worker) {
  if (choice_.use == HugePageChoice::Use::kYes) {
    madvise(heap.space().base(), heap.space().capacity(), MADV_HUGEPAGE);
    spares_.emplace(heap.space(), worker);
  } else if (choice_.use == HugePageChoice::Use::kNo) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  }
}

HugePages::~HugePages() {
  cancel_rebuild();
  worker_.drain();
}

void HugePages::cancel_rebuild() {
  ++round_;
  const std::lock_guard lock(collapsing_);
  rebuilding_ = false;
}

void HugePages::before_fork() {
  cancel_rebuild();
  heap_.freeze();
  given_back_seen_ = 0;
  if (spares_) spares_->hide_from_fork();
}

void HugePages::after_fork() {
  if (spares_) spares_->after_fork();
}

void HugePages::after_child_gone() {
  heap_.thaw();
  retry_interval_ticks_ = kFirstRetryTicks;
  if (choice_.rebuilds) start_rebuild();
}

void HugePages::tick() {
  if (spares_) spares_->tick();
  heap_.thaw_if_child_gone();
  if (heap_.frozen()) return rebuild_given_back();
  if (rebuilding_ || failed_chunks_ == 0 || --ticks_until_retry_ > 0) return;
  retry_interval_ticks_ = std::min(2 * retry_interval_ticks_, kLastRetryTicks);
  start_rebuild();
}

void HugePages::start_rebuild() {
  rebuilding_ = true;
  ticks_until_retry_ = retry_interval_ticks_;
  worker_.post([this, count = heap_.space().chunk_count(), round = round_.load()] {
    std::vector<uint32_t> chunks(count);
    std::iota(chunks.begin(), chunks.end(), 0);
    const std::optional<size_t> failed = collapse(chunks, round);
    const std::lock_guard lock(collapsing_);
    if (!failed || round != round_) return;
    failed_chunks_ = *failed;
    rebuilding_ = false;
  });
}

// A huge page that was split is charged whole until none of it is mapped, on top of the copies. So
// the child's letting go of it frees nothing until it has been replaced.
void HugePages::rebuild_given_back() {
  const std::span<const uint32_t> all = heap_.space().given_back().all();
  if (!choice_.rebuilds || given_back_seen_ == all.size()) return;
  std::vector<uint32_t> chunks(all.begin() + std::ptrdiff_t(given_back_seen_), all.end());
  given_back_seen_ = all.size();
  std::sort(chunks.begin(), chunks.end());
  worker_.post(
      [this, chunks = std::move(chunks), round = round_.load()] { collapse(chunks, round); });
}

std::optional<size_t> HugePages::collapse(std::span<const uint32_t> chunks, uint64_t round) {
  const ChunkSpace& space = heap_.space();
  size_t failed = 0;
  while (!chunks.empty()) {
    std::unique_lock lock(collapsing_);
    if (round != round_) return std::nullopt;
    size_t run = 0;
    while (run < std::min(chunks.size(), kChunksPerCollapse) && chunks[run] == chunks[0] + run &&
           space.is_resident(chunks[run])) {
      ++run;
    }
    char* const start = space.base() + chunks[0] * kChunkBytes;
    chunks = chunks.subspan(std::max<size_t>(run, 1));
    if (run == 0) continue;
    const auto began = std::chrono::steady_clock::now();
    // It passes at once over chunks that are still whole.
    if (madvise(start, run * kChunkBytes, kMadviseCollapse) != 0) failed += run;
    // A collapse blocks the command thread's page faults, so rest for as long as it took.
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::steady_clock::now() - began);
  }
  return failed;
}

bool HugePages::release_some() {
  const std::unique_lock lock(collapsing_, std::try_to_lock);
  return lock && heap_.space().release_empty_chunks(kChunksPerRelease);
}

}  // namespace cowbell
