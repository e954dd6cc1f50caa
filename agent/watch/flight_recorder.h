#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "agent/model/save_board.h"
#include "agent/model/stall_clues.h"
#include "agent/watch/stack_namer.h"
#include "common/clock.h"

namespace cowbell::agent {

// What the stalls of all targets share: a thread that names their stacks and explains them, so that
// no watcher waits for that, and the board of saves. Safe to use from any thread.
class FlightRecorder {
 public:
  using Done = std::function<void(StallRecord)>;

  // `namer_program` is the path of cowbell-profile.
  FlightRecorder(const Clock& clock, std::string namer_program);
  ~FlightRecorder();

  // Calls `done` on the recorder's thread, in order. `process` may be null.
  void explain(StallClues clues, std::shared_ptr<const Process> process, Done done);
  SaveBoard& saves() { return saves_; }
  // Stalls whose stacks were left without the server's own functions.
  int64_t unnamed_stalls() const { return unnamed_stalls_; }

 private:
  struct Job {
    StallClues clues;
    std::shared_ptr<const Process> process;
    Done done;
  };

  void run();
  void name_stacks(const Process& process, std::vector<StackSample>& samples);

  const Clock& clock_;
  SaveBoard saves_;
  std::atomic<int64_t> unnamed_stalls_ = 0;

  // The thread's own.
  StackNamer namer_;
  double allowance_ = 0;  // How many samples may be named now.
  int64_t allowed_us_ = 0;
  std::set<std::string> logged_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cowbell::agent
