#include "server/store/memory/huge_pages.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <chrono>
#include <thread>

#include "common/kernel.h"
#include "common/worker.h"

namespace cowbell {
namespace {

constexpr size_t kChunksPerRelease = 2;
constexpr int64_t kFirstRetryTicks = 2;
constexpr int64_t kLastRetryTicks = 4096;

}  // namespace

HugePageChoice choose_huge_pages(const std::string& root, bool wanted, bool only_if_safe) {
  using Use = HugePageChoice::Use;
  if (!wanted) return {Use::kNo, false, "huge-pages is no"};
  const std::optional<std::string> mode = read_huge_page_mode(root);
  if (!mode) return {Use::kNo, false, "this kernel has no transparent huge pages"};
  if (mode == "never") return {Use::kNo, false, "the host's THP mode is never"};
  if (number_after(read_file(root + "/proc/self/status").value_or(""), "THP_enabled:") == 0) {
    return {Use::kNo, false, "the process was started with THP disabled"};
  }
  const KernelVersion kernel = KernelVersion::read(root);
  if (!kernel.splits_shared_huge_pages()) {
    return {only_if_safe ? Use::kNo : Use::kAsTheHostDecides, false,
            "before Linux 5.8 a write during a save copies a whole huge page"};
  }
  if (!kernel.collapses_on_request()) {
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
  if (heap_.frozen() || rebuilding_ || failed_chunks_ == 0 || --ticks_until_retry_ > 0) return;
  retry_interval_ticks_ = std::min(2 * retry_interval_ticks_, kLastRetryTicks);
  start_rebuild();
}

void HugePages::start_rebuild() {
  rebuilding_ = true;
  ticks_until_retry_ = retry_interval_ticks_;
  worker_.post([this, chunks = heap_.space().chunk_count(), round = round_.load()] {
    rebuild(chunks, round);
  });
}

void HugePages::rebuild(size_t chunks, uint64_t round) {
  size_t failed = 0;
  std::unique_lock lock(collapsing_);
  for (size_t chunk = 0; chunk < chunks && round == round_; ++chunk) {
    if (!heap_.space().is_resident(chunk)) continue;
    const auto start = std::chrono::steady_clock::now();
    // On a chunk that is still whole this returns at once.
    if (madvise(heap_.space().base() + chunk * kChunkBytes, kChunkBytes, kMadviseCollapse) != 0) {
      ++failed;
    }
    // A collapse blocks the command thread's page faults, so rest for as long as it took.
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::steady_clock::now() - start);
    lock.lock();
  }
  if (round != round_) return;
  failed_chunks_ = failed;
  rebuilding_ = false;
}

bool HugePages::release_some() {
  const std::unique_lock lock(collapsing_, std::try_to_lock);
  return lock && heap_.space().release_empty_chunks(kChunksPerRelease);
}

}  // namespace cowbell
