#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/result.h"
#include "probes/stacks.h"

struct Dwfl;

namespace cowbell::agent {

// Walks a sample's copy of a stack by the unwind tables in the process's program and libraries.
// It never stops the process or reads its memory.
class Unwinder {
 public:
  static Result<std::unique_ptr<Unwinder>> open(int pid);

  // An address inside each frame's function, the innermost first.
  std::vector<uint64_t> unwind(const cowbell_stack_sample& sample);

 private:
  struct Callbacks;

  int pid_ = 0;
  std::string root_;  // The process's own, which differs from ours in a container.
  const cowbell_stack_sample* sample_ = nullptr;
  std::shared_ptr<Dwfl> session_;
};

}  // namespace cowbell::agent
