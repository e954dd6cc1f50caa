#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "agent/profile/code_file.h"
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

  // `files` are those of process `pid`, and must outlive it.
  static Result<std::unique_ptr<Unwinder>> open(int pid, std::vector<CodeFile>& files);

  // The innermost first.
  std::vector<Frame> unwind(const cowbell_stack_sample& sample);

 private:
  struct Callbacks;

  int pid_ = 0;
  const cowbell_stack_sample* sample_ = nullptr;
  std::shared_ptr<Dwfl> session_;
};

}  // namespace cowbell::agent
