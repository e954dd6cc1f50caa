#include "server/store/keyspace/lazy_free.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "common/worker.h"

namespace cowbell {
namespace {

// Below this a hand-over costs more than the work.
constexpr size_t kLazyFreeEffort = 64;
// About a tenth of a millisecond's work for the command thread.
constexpr size_t kBlocksPerBatch = 2048;
// How far a backlog may swell the heap: by a quarter, or by this if it is more.
constexpr size_t kLeastBacklogAllowance = size_t{16} << 20;

void destroy_contents(Contents& contents, BlockSink* sink) {
  if (sink != nullptr) contents.account.divert_frees_to(*sink);
  contents.table.for_each([&](void* item) {
    if (Boxed* boxed = static_cast<Entry*>(item)->boxed()) {
      if (sink != nullptr) boxed->account().divert_frees_to(*sink);
      Boxed::destroy(boxed);
    }
    if (Entry* body = static_cast<Entry*>(item)->body()) contents.account.free(body);
    contents.account.free(item);
  });
  contents.table.clear(contents.account);
  contents.field_expiries.clear(contents.account);
}

}  // namespace

// The queue holds 8 bytes for each block of at least 16, so the backlog itself bounds it.
class LazyFree::Batches final : public BlockSink {
 public:
  struct Batch {
    std::vector<void*> blocks;
    size_t finished_objects = 0;
  };

  void take(void* block) override {
    if (filling_.blocks.size() == kBlocksPerBatch) pass_on(0);
    filling_.blocks.push_back(block);
  }

  void pass_on(size_t finished_objects) {
    filling_.finished_objects = finished_objects;
    const std::lock_guard lock(mutex_);
    ready_.push_back(std::exchange(filling_, {}));
  }

  std::optional<Batch> next() {
    const std::lock_guard lock(mutex_);
    if (ready_.empty()) return std::nullopt;
    Batch batch = std::move(ready_.front());
    ready_.pop_front();
    return batch;
  }

 private:
  Batch filling_;  // The background thread's alone.
  std::mutex mutex_;
  std::deque<Batch> ready_;
};

LazyFree::LazyFree(Heap& heap, Worker& worker)
    : heap_(heap), worker_(worker), batches_(std::make_unique<Batches>()) {}

LazyFree::~LazyFree() { finish(); }

// Returns whether the backlog may take that much more.
bool LazyFree::make_way_for(size_t bytes) {
  if (pending_objects_ == 0) heap_before_backlog_ = heap_.used_bytes();
  const auto growth = [this] {
    const size_t used = heap_.used_bytes();
    return std::min(used - std::min(used, heap_before_backlog_), pending_bytes_);
  };
  // Twice what it adds, so that the backlog shrinks and the caller's wait is in proportion.
  const size_t enough = pending_bytes_ - std::min(pending_bytes_, 2 * bytes);
  while (growth() != 0 && pending_bytes_ > enough && collect_batch()) {
  }
  return growth() <= std::max(heap_before_backlog_ / 4, kLeastBacklogAllowance);
}

void LazyFree::discard(Boxed* boxed, Freeing freeing) {
  boxed->account().attach_to(nullptr);
  if (freeing == Freeing::kNow || boxed->free_effort() <= kLazyFreeEffort ||
      !make_way_for(boxed->bytes())) {
    return Boxed::destroy(boxed);
  }
  ++pending_objects_;
  pending_bytes_ += boxed->bytes();
  worker_.post([this, boxed] {
    boxed->account().divert_frees_to(*batches_);
    Boxed::destroy(boxed);
    batches_->pass_on(1);
  });
}

void LazyFree::discard(std::unique_ptr<Contents> contents, Freeing freeing) {
  const size_t keys = contents->table.size();
  if (freeing == Freeing::kNow || contents->account.bytes() <= kUnitBytes ||
      !make_way_for(contents->account.bytes())) {
    return destroy_contents(*contents, nullptr);
  }
  // An empty table that was reserved is work too.
  const size_t objects = std::max<size_t>(keys, 1);
  pending_objects_ += objects;
  pending_bytes_ += contents->account.bytes();
  worker_.post([this, objects, doomed = std::shared_ptr(std::move(contents))] {
    destroy_contents(*doomed, batches_.get());
    batches_->pass_on(objects);
  });
}

bool LazyFree::collect_batch() {
  if (pending_objects_ == 0) return false;
  const std::optional<Batches::Batch> batch = batches_->next();
  if (!batch) return false;
  for (void* block : batch->blocks) pending_bytes_ -= heap_.free(block);
  pending_objects_ -= batch->finished_objects;
  freed_objects_ += batch->finished_objects;
  return true;
}

void LazyFree::finish() {
  worker_.drain();
  while (collect_batch()) {
  }
}

}  // namespace cowbell
