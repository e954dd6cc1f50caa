#pragma once

// Why a program cannot be attached on this kernel, in words that an operator can act on.

#include <memory>
#include <string_view>

#include "common/result.h"

struct btf;

namespace cowbell::agent {

class KernelSupport {
 public:
  // Fails if the kernel does not describe its types. Holds a few megabytes.
  static Result<KernelSupport> read();

  // Whether the kernel has what a program's ELF section names, such as "fentry/do_wp_page".
  Status check(std::string_view section) const;

 private:
  std::shared_ptr<btf> types_;
};

// For a program of `section` that the kernel would not load or attach, with errno `code`.
Failure explain_refusal(std::string_view section, int code);

// libbpf's own messages run to many lines. They are dropped unless COWBELL_BPF_LOG is set.
void route_libbpf_messages();

}  // namespace cowbell::agent
