#pragma once

// The memory of a server and its child together, read from outside. common/fork_memory.h says what
// is counted.

#include <cstdint>
#include <optional>

#include "agent/sources/process.h"
#include "common/clock.h"

namespace cowbell::agent {

struct SaveMemory {
  int64_t parent_bytes = 0;
  int64_t child_bytes = 0;  // What it shares with no other process.
  // What the parent held at the fork, going by the most that the child has had. It leaves out what
  // the parent kept out of the fork.
  int64_t inherited_bytes = 0;
  // To be added to the parent's RSS to give `parent_bytes`.
  int64_t rss_correction_bytes = 0;
};

class SaveMemoryReader {
 public:
  // Nothing if the last reading is too recent, or either process cannot be read. It walks only the
  // child's page tables, so the server does not wait for it.
  std::optional<SaveMemory> read(const Process& parent, const Process& child, const Clock& clock);

 private:
  pid_t child_ = 0;
  int64_t next_reading_us_ = 0;
};

}  // namespace cowbell::agent
