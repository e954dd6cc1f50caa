#pragma once

// Where a C library, or a program that has one linked in, makes the calls that fork and sync.

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/descriptor.h"
#include "common/result.h"

namespace cowbell::agent {

// Offsets in the file, each with the cookie that tells calls.bpf.c what it is.
struct CallSites {
  struct List {
    std::vector<uint64_t> offsets;
    std::vector<uint64_t> cookies;
  };

  List instructions;
  List returns;  // Functions whose return is to be probed.
};

bool is_c_library(std::string_view path);
// The file that holds the C library of process `pid`, in whichever mount namespace that is.
Result<Descriptor> open_c_library(int pid);
Result<CallSites> find_call_sites(int file);

}  // namespace cowbell::agent
