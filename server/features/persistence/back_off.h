#pragma once

#include <algorithm>
#include <cstdint>

namespace cowbell {

// A wait that doubles with each failure in a row.
class BackOff {
 public:
  BackOff(int64_t first_ms, int64_t longest_ms) : first_ms_(first_ms), longest_ms_(longest_ms) {}

  // Returns the wait.
  int64_t failed(int64_t now_ms) {
    const int64_t wait_ms = std::min(first_ms_ << std::min(failures_++, 20), longest_ms_);
    ready_ms_ = now_ms + wait_ms;
    return wait_ms;
  }
  void succeeded() { failures_ = 0; }
  bool is_ready(int64_t now_ms) const { return failures_ == 0 || now_ms >= ready_ms_; }
  int failures() const { return failures_; }

 private:
  int64_t first_ms_;
  int64_t longest_ms_;
  int failures_ = 0;
  int64_t ready_ms_ = 0;
};

}  // namespace cowbell
