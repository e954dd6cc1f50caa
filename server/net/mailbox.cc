#include "server/net/mailbox.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <iterator>

namespace cowbell {
namespace {

// Beside the one being filled. A long script holds one, and the others must still go round.
constexpr size_t kSpareInputs = 3;
constexpr size_t kMostSpareOutputs = 2;

template <typename Batch>
std::unique_ptr<Batch> take_last(std::vector<std::unique_ptr<Batch>>& batches) {
  if (batches.empty()) return nullptr;
  std::unique_ptr<Batch> last = std::move(batches.back());
  batches.pop_back();
  return last;
}

}  // namespace

Mailbox::Mailbox(std::function<void()> wake_command_thread)
    : wake_command_thread_(std::move(wake_command_thread)),
      bell_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  std::generate_n(std::back_inserter(spare_inputs_), kSpareInputs, std::make_unique<InputBatch>);
}

void Mailbox::take_inputs(Inputs& into) {
  if (!has_inputs_) return;
  const std::lock_guard lock(mutex_);
  has_inputs_ = false;
  std::ranges::move(inputs_, std::back_inserter(into));
  inputs_.clear();
}

void Mailbox::give_back(std::unique_ptr<InputBatch> batch) {
  std::unique_lock lock(mutex_);
  spare_inputs_.push_back(std::move(batch));
  const bool is_awaited = std::exchange(needs_spare_, false);
  lock.unlock();
  if (is_awaited) ring_if_asleep();
}

void Mailbox::post(std::unique_ptr<OutputBatch>& batch) {
  std::unique_lock lock(mutex_);
  outputs_.push_back(std::move(batch));
  batch = take_last(spare_outputs_);
  lock.unlock();
  ring_if_asleep();
  if (!batch) batch = std::make_unique<OutputBatch>();
}

void Mailbox::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  ring_if_asleep();
}

bool Mailbox::exchange(std::unique_ptr<InputBatch>& batch, Outputs& outputs, bool will_sleep) {
  Outputs surplus;  // Freed after the lock has gone.
  std::unique_lock lock(mutex_);
  const bool posts = !batch->reports.empty() && !spare_inputs_.empty();
  if (posts) {
    inputs_.push_back(std::exchange(batch, take_last(spare_inputs_)));
    has_inputs_ = true;
  }
  needs_spare_ = !posts && !batch->reports.empty();
  while (!outputs.empty()) {
    (spare_outputs_.size() < kMostSpareOutputs ? spare_outputs_ : surplus)
        .push_back(take_last(outputs));
  }
  outputs.swap(outputs_);
  asleep_ = outputs.empty() && (will_sleep || needs_spare_);
  const bool is_open = !closed_;
  lock.unlock();
  if (posts) wake_command_thread_();
  return is_open;
}

void Mailbox::ring_if_asleep() {
  if (asleep_.exchange(false)) eventfd_write(bell_.get(), 1);
}

}  // namespace cowbell
