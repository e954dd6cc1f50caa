#include "agent/sources/kernel/kernel_support.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>

#include "common/kernel.h"

namespace cowbell::agent {
namespace {

constexpr const char* kKernelTypes = "/sys/kernel/btf/vmlinux";

bool has_capability(unsigned capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

// Empty if none is missing.
std::string missing_capabilities() {
  if (has_capability(CAP_SYS_ADMIN)) return "";
  if (has_capability(CAP_BPF)) return has_capability(CAP_PERFMON) ? "" : "CAP_PERFMON";
  return has_capability(CAP_PERFMON) ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
}

std::string_view kind_of_section(std::string_view section) {
  const std::string_view kind = section.substr(0, section.find('/'));
  if (kind == "fexit") return "fentry";
  if (kind == "kretprobe") return "kprobe";
  return kind == "raw_tp" ? "tracepoint" : kind;
}

}  // namespace

Result<KernelSupport> KernelSupport::read() {
  if (const std::string missing = missing_capabilities(); !missing.empty()) {
    return fail("this process lacks " + missing);
  }
  btf* types = btf__parse_raw(kKernelTypes);
  if (types == nullptr) {
    return fail_errno(std::string("the kernel's BTF cannot be read from ") + kKernelTypes, errno);
  }
  KernelSupport support;
  support.types_.reset(types, btf__free);
  // The newest of the BPF functions that the probes call. Vendors add such to older versions.
  if (btf__find_by_name_kind(types, "bpf_task_pt_regs", BTF_KIND_FUNC) < 0) {
    return fail("the kernel lacks bpf_task_pt_regs, which came with Linux 5.15");
  }
  return support;
}

Status KernelSupport::check(std::string_view section) const {
  const size_t slash = section.find('/');
  if (section == "uprobe" &&
      btf__find_by_name_kind(types_.get(), "bpf_uprobe_multi_link", BTF_KIND_STRUCT) < 0) {
    return fail("the kernel has no uprobe links, which came with Linux 6.6");
  }
  if (slash == std::string_view::npos) return {};
  const std::string_view kind = kind_of_section(section);
  const std::string name(section.substr(slash + 1));
  if (kind == "tracepoint") {
    const std::string type = "btf_trace_" + name;
    if (btf__find_by_name_kind(types_.get(), type.c_str(), BTF_KIND_TYPEDEF) >= 0) return {};
    return fail("the kernel has no tracepoint " + name);
  }
  if (kind == "kprobe" && access("/sys/bus/event_source/devices/kprobe", F_OK) != 0) {
    return fail("the kernel has no kprobes");
  }
  if (btf__find_by_name_kind(types_.get(), name.c_str(), BTF_KIND_FUNC) >= 0) return {};
  return fail("the kernel has no function " + name);
}

Failure explain_refusal(std::string_view section, int code) {
  const std::string kind(kind_of_section(section));
  if (code != EPERM && code != EACCES) {
    return fail_errno("the kernel rejects " + std::string(section), code);
  }
  // Level 3 is Debian's addition, and does not yield to CAP_PERFMON.
  if ((kind == "kprobe" || kind == "perf_event") && !has_capability(CAP_SYS_ADMIN) &&
      read_number("/proc/sys/kernel/perf_event_paranoid").value_or(0) > 2) {
    return fail("kernel.perf_event_paranoid is above 2, which takes CAP_SYS_ADMIN");
  }
  return fail_errno("the kernel refuses " + kind + " programs", code);
}

void route_libbpf_messages() {
  if (std::getenv("COWBELL_BPF_LOG") == nullptr) libbpf_set_print(nullptr);
}

}  // namespace cowbell::agent
