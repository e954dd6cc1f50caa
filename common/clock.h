#pragma once

#include <cstdint>

namespace cowbell {

// Safe to read from any thread.
class Clock {
 public:
  virtual ~Clock() = default;
  // For durations: never steps back.
  virtual int64_t monotonic_us() const = 0;
  // For deadlines and timestamps: may step either way.
  virtual int64_t unix_us() const = 0;

  int64_t monotonic_ms() const { return monotonic_us() / 1000; }
  int64_t unix_ms() const { return unix_us() / 1000; }
};

class SystemClock final : public Clock {
 public:
  int64_t monotonic_us() const override;
  int64_t unix_us() const override;
};

}  // namespace cowbell
