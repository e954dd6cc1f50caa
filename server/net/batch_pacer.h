#pragma once

// Decides when an I/O thread lets more requests arrive before it hands its batch over.
//
// Waking the command thread costs as much as ten commands. When many clients keep a thread busy
// but their requests come one or two at a time, a short wait fills the batch. A few clients, or a
// light load, are never kept waiting.

#include <cstddef>
#include <cstdint>
#include <utility>

namespace cowbell {

class BatchPacer {
 public:
  static constexpr int64_t kWaitUs = 200;

  // `client_window` belongs to the connection, so that each counts once in a window.
  void note_read(uint64_t& client_window) {
    ++current_.reads;
    if (std::exchange(client_window, window_) != window_) ++current_.clients;
  }

  bool should_wait(size_t requests_in_batch, int64_t now_us) {
    if (now_us - window_began_us_ >= kWindowUs) {
      const int64_t length_us = now_us - std::exchange(window_began_us_, now_us);
      is_crowded_ = current_.clients >= kCrowd && current_.reads * kBusyUsPerRead >= length_us;
      current_ = {};
      ++window_;
    }
    return is_crowded_ && requests_in_batch < kWorthWaking;
  }

 private:
  static constexpr int64_t kWindowUs = 5000;
  static constexpr int64_t kCrowd = 64;
  static constexpr int64_t kBusyUsPerRead = 33;  // 30,000 reads a second.
  static constexpr size_t kWorthWaking = 12;

  struct Counts {
    int64_t reads = 0;
    int64_t clients = 0;
  };

  Counts current_;
  uint64_t window_ = 1;
  int64_t window_began_us_ = 0;
  bool is_crowded_ = false;
};

}  // namespace cowbell
