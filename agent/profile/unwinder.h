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
  struct Frame {
    uint64_t address = 0;  // Inside its function.
    // Its part of the stack, and the registers that the functions it calls must preserve.
    std::vector<uint64_t> variables;
  };

  static Result<std::unique_ptr<Unwinder>> open(int pid);

  // The innermost first.
  std::vector<Frame> unwind(const cowbell_stack_sample& sample);

 private:
  struct Callbacks;

  int pid_ = 0;
  std::string root_;  // The process's own, which differs from ours in a container.
  const cowbell_stack_sample* sample_ = nullptr;
  std::shared_ptr<Dwfl> session_;
};

}  // namespace cowbell::agent
