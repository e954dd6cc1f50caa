#pragma once

// Passes batches between the command thread and one I/O thread. Its lock is taken once for a batch,
// and nothing is done under it but moving pointers.

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "common/descriptor.h"
#include "server/net/io_batch.h"

namespace cowbell {

class Mailbox {
 public:
  using Inputs = std::vector<std::unique_ptr<InputBatch>>;
  using Outputs = std::vector<std::unique_ptr<OutputBatch>>;

  explicit Mailbox(std::function<void()> wake_command_thread);

  // For the command thread.

  // Appends those that have come.
  void take_inputs(Inputs& into);
  void give_back(std::unique_ptr<InputBatch> batch);
  // Replaces `batch` with an empty one.
  void post(std::unique_ptr<OutputBatch>& batch);
  void close();

  // For the I/O thread.

  // An eventfd, readable when the I/O thread should stop sleeping.
  int bell() const { return bell_.get(); }
  // Posts `batch` unless it is empty, and replaces it with one that was given back. There are only
  // a few, which bounds what is read while the command thread is busy. If none is here, `batch`
  // stays, and the bell rings when one comes.
  //
  // Also replaces `outputs`, which have been carried out, with the new ones. If there are none and
  // the caller `will_sleep`, the bell rings when there are. Returns false once it is closed.
  bool exchange(std::unique_ptr<InputBatch>& batch, Outputs& outputs, bool will_sleep);
  // Spares the command thread the ringing.
  void set_awake() { asleep_.store(false, std::memory_order_relaxed); }

 private:
  void ring_if_asleep();

  const std::function<void()> wake_command_thread_;
  const Descriptor bell_;
  std::atomic<bool> has_inputs_ = false;
  std::atomic<bool> asleep_ = false;

  std::mutex mutex_;
  Inputs inputs_;
  Inputs spare_inputs_;
  Outputs outputs_;
  Outputs spare_outputs_;
  bool needs_spare_ = false;
  bool closed_ = false;
};

}  // namespace cowbell
