#pragma once

// The I/O threads, as the command thread sees them. docs/architecture.md describes the whole.

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "common/function_ref.h"
#include "common/result.h"
#include "common/worker.h"
#include "server/net/io_thread.h"

namespace cowbell {

// One thread, and the orders for it that this turn has gathered.
class IoThreadHandle {
 public:
  explicit IoThreadHandle(std::function<void()> wake) : mailbox_(std::move(wake)) {}
  ~IoThreadHandle() { stop(); }

  Status start(size_t number);
  void stop();
  Mailbox& mailbox() { return mailbox_; }
  size_t connections() const { return connections_; }

  void adopt(std::unique_ptr<Connection> connection, uint64_t client_id);
  void send(int descriptor, std::string_view bytes, bool wants_progress);
  void send(int descriptor, Buffer buffer);
  void ask_back(int descriptor);
  // Once for each connection that was adopted, even if it has come back.
  void close(int descriptor);
  void post();

 private:
  Mailbox mailbox_;
  IoThread thread_{mailbox_};
  std::unique_ptr<OutputBatch> batch_ = std::make_unique<OutputBatch>();
  size_t connections_ = 0;
  std::unique_ptr<Worker> worker_;
};

class IoThreads {
 public:
  static constexpr int64_t kDescriptorsEach = 3;
  // Under `ulimit -v`: a stack, and all of a thread's batches when full.
  static constexpr size_t kAddressBytesEach = size_t{8} << 20;

  // `wake` is called from the threads, and must cause a turn.
  Status start(size_t count, const std::function<void()>& wake);
  // The one with the fewest connections, or null if there are no threads.
  IoThreadHandle* choose() const;

  // Gives each report that has come, in order. It may be called again from inside `handle`, and
  // then goes on with the next report.
  void collect(FunctionRef<void(InputBatch&, IoReport&)> handle);
  // Ends a turn.
  void post();
  // Returns once the threads have carried out their orders and ended.
  void stop();

 private:
  std::vector<std::unique_ptr<IoThreadHandle>> threads_;
  Mailbox::Inputs arrived_;
  // A batch goes back to its thread when no call of collect() is using it any more.
  std::deque<std::shared_ptr<InputBatch>> unserved_;
};

}  // namespace cowbell
