#pragma once

// Turns the raw copies of a stall's stacks into the names of functions.
//
// The work is done by `cowbell-profile --stacks`, because BCC brings LLVM with it and parses files
// that the server chose. That process starts when it is needed.

#include <sys/types.h>

#include <string>
#include <vector>

#include "agent/sources/kernel/stall_event.h"
#include "agent/sources/process.h"
#include "common/descriptor.h"
#include "common/result.h"

namespace cowbell::agent {

// Not thread-safe.
class StackNamer {
 public:
  explicit StackNamer(std::string program) : program_(std::move(program)) {}
  StackNamer(const StackNamer&) = delete;
  StackNamer& operator=(const StackNamer&) = delete;
  ~StackNamer() { stop(); }

  // Fills in each sample's user_frames. It may take seconds.
  Status name(const Process& process, std::vector<StackSample>& samples);
  void stop();

 private:
  Status start();
  Result<std::string> ask(std::string_view request);

  std::string program_;
  pid_t helper_ = 0;
  Descriptor socket_;
};

}  // namespace cowbell::agent
