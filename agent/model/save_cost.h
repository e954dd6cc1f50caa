#pragma once

// The peak extra memory of one save, from the kernel's readings and the server's own report.

#include <cstdint>
#include <optional>

#include "agent/model/target_state.h"
#include "agent/sources/save_memory.h"

namespace cowbell::agent {

class SaveCost {
 public:
  // `before` is the last poll before the fork, if there was one.
  void take_reading(const SaveMemory& reading, const ServerPoll* before);
  // The probes' count, which stands in if the save was too short for a reading.
  void take_copies(int64_t bytes);
  // A figure from `info`: current_cow_peak while the child runs, and *_last_cow_size after it.
  void take_report(const Info& info, int64_t bytes, bool final);

  std::optional<int64_t> peak_bytes() const { return peak_bytes_; }

 private:
  void raise_to(int64_t bytes);

  std::optional<int64_t> parent_at_fork_;
  int64_t least_parent_growth_ = 0;
  int64_t doubtful_bytes_ = 0;  // Growth before the first reading, which may precede the fork.
  std::optional<int64_t> peak_bytes_;
};

}  // namespace cowbell::agent
