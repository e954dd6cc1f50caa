#pragma once

#include <cstdint>

#include "agent/sources/kernel/mapped_files.h"

namespace cowbell::agent {

// A process's program, or one of its libraries.
struct CodeFile {
  MappedFile mapping;
  Descriptor descriptor;  // Empty if it could not be opened.
  uint64_t bias = 0;      // From the file's own addresses to the process's. Unwinder sets it.
};

}  // namespace cowbell::agent
