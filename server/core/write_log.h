#pragma once

#include <cstdint>

namespace cowbell {

// How far the AOF has come, which is what replies wait for. Persistence keeps it current, on the
// command thread. Positions only ever grow, across rewrites and while the AOF is turned off.
struct WriteLog {
  uint64_t appended = 0;
  // What may be acknowledged: written to the kernel, and under `always` synced.
  uint64_t acknowledged = 0;
  // Under `always`, so that nobody reads a value that a power cut could take back.
  bool holds_readers = false;
  // The buffer is at its bound. Writes wait until Clients::resume_postponed() is called.
  bool full = false;
};

}  // namespace cowbell
