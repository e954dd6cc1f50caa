#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "agent/model/records.h"

namespace cowbell::agent {

// The recent saves of all the servers on this host, which compete for its CPUs, memory and disks.
// Safe to use from any thread.
class SaveBoard {
 public:
  // For a save that runs, as often as it is seen to; and once it has ended.
  void note(const std::string& target, const SaveRecord& save, int64_t now_unix_ms);
  // Such as "a snapshot of redis://127.0.0.1:6380"; empty if no other server saved meanwhile.
  std::string coinciding(const std::string& target, const StallRecord& stall) const;

 private:
  struct Span {
    std::string target;
    SaveKind kind = SaveKind::kUnknown;
    int64_t started_unix_ms = 0;
    int64_t ended_unix_ms = 0;
  };

  mutable std::mutex mutex_;
  std::deque<Span> spans_;
};

}  // namespace cowbell::agent
