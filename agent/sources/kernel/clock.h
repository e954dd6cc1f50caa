#pragma once

#include <chrono>
#include <cstdint>

namespace cowbell::agent {

// The clock that the probes read, which no test can move.
inline uint64_t kernel_now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace cowbell::agent
