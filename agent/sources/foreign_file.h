#pragma once

#include <string>

#include "agent/sources/process.h"

namespace cowbell::agent {

// Opens `path` as the process would, with O_PATH. Its links cannot lead out of that process's root.
Result<Descriptor> locate_file_of(const std::string& root, const Process& process,
                                  const std::string& path);

// The process chooses what is there, so only a regular file of up to 4 MB is read.
Result<std::string> read_file_of(const std::string& root, const Process& process,
                                 const std::string& path);

}  // namespace cowbell::agent
