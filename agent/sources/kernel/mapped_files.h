#pragma once

// The program and libraries of a process, in whichever mount namespace it is. Their paths and their
// contents are the process's to choose.

#include <cstdint>
#include <string>
#include <vector>

#include "common/descriptor.h"
#include "common/result.h"

namespace cowbell::agent {

struct MappedFile {
  std::string path;  // As /proc/PID/maps has it.
  uint64_t start = 0;
  uint64_t end = 0;
  std::string first_range;  // Its name in /proc/PID/map_files.
};

// Those that hold code, by address.
Result<std::vector<MappedFile>> mapped_code(int pid);
// These open only a plain file, and follow no link that the process made.
Result<Descriptor> open_mapped_file(int pid, const MappedFile& file);
Result<Descriptor> open_program(int pid);

}  // namespace cowbell::agent
