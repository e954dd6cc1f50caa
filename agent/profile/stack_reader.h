#pragma once

// Names the stacks of one process, in a child of ours.
//
// That takes libdw and BCC through files that the process chose, perhaps from inside a container.
// So the child opens them, and gives up every privilege before it reads a byte.

#include <sys/types.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "common/descriptor.h"
#include "common/result.h"
#include "probes/stacks.h"

namespace cowbell::agent {

class StackReader {
 public:
  // The caller must have one thread. The reader goes on working if the process dies.
  static Result<std::unique_ptr<StackReader>> start(int pid);
  ~StackReader();

  // Its frames, as stack_service.h gives them. After a failure, the reader is of no more use.
  Result<nlohmann::json> frames_of(const cowbell_stack_sample& sample);

 private:
  Result<nlohmann::json> receive();

  int pid_ = 0;
  pid_t child_ = 0;
  Descriptor socket_;
};

}  // namespace cowbell::agent
