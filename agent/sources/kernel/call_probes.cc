#include "agent/sources/kernel/call_probes.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "agent/sources/kernel/call_sites.h"
#include "common/kernel.h"

namespace cowbell::agent {
namespace {

// The part of bpf_attr that BPF_LINK_CREATE reads for such a link.
struct UprobeLinkRequest {
  uint32_t program = 0;
  uint32_t target = 0;
  uint32_t attach_type = kUprobeMulti;
  uint32_t flags = 0;
  const char* path = nullptr;
  const uint64_t* offsets = nullptr;
  const uint64_t* semaphores = nullptr;
  const uint64_t* cookies = nullptr;
  uint32_t count = 0;
  uint32_t on_return = 0;
  uint32_t pid = 0;
  uint32_t unused = 0;
};

Result<Descriptor> link_uprobes(int program, int pid, int file, const CallSites::List& sites,
                                bool on_return) {
  if (sites.offsets.empty()) return Descriptor();
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  const UprobeLinkRequest request{.program = static_cast<uint32_t>(program),
                                  .path = path.c_str(),
                                  .offsets = sites.offsets.data(),
                                  .cookies = sites.cookies.data(),
                                  .count = static_cast<uint32_t>(sites.offsets.size()),
                                  .on_return = on_return ? 1U : 0U,
                                  .pid = static_cast<uint32_t>(pid)};
  Descriptor link(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request))));
  if (!link) return fail_errno("the kernel refuses a uprobe", errno);
  return link;
}

// Linux 6.11 to 6.13 return from a probed function by a system call that seccomp filters forbid,
// and the process dies.
bool return_probes_would_kill(int pid) {
  const KernelVersion version = KernelVersion::read("");
  if (version < KernelVersion{6, 11} || version > KernelVersion{6, 13}) return false;
  const std::string status = read_file("/proc/" + std::to_string(pid) + "/status").value_or("");
  return number_after(status, "Seccomp:") != 0;
}

}  // namespace

Result<CallProbes> CallProbes::attach(int program, int pid) {
  const Result<Descriptor> library = open_c_library(pid);
  COWBELL_TRY(library);
  const Result<CallSites> sites = find_call_sites(library->get());
  COWBELL_TRY(sites);
  if (!sites->returns.offsets.empty() && return_probes_would_kill(pid)) {
    return fail("this kernel cannot probe a return under seccomp");
  }
  Result<Descriptor> returns = link_uprobes(program, pid, library->get(), sites->returns, true);
  COWBELL_TRY(returns);
  Result<Descriptor> instructions =
      link_uprobes(program, pid, library->get(), sites->instructions, false);
  COWBELL_TRY(instructions);
  CallProbes probes;
  probes.instructions_ = std::move(*instructions);
  probes.returns_ = std::move(*returns);
  probes.sees_syncs_ = std::ranges::any_of(sites->instructions.cookies, [](uint64_t cookie) {
    const auto call = static_cast<uint32_t>(cookie);
    return call == SYS_fsync || call == SYS_fdatasync;
  });
  return probes;
}

}  // namespace cowbell::agent
