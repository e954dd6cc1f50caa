#include "agent/sources/kernel/bpf_object.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "agent/sources/kernel/call_probes.h"

namespace cowbell::agent {

void BpfObject::Closer::operator()(bpf_object* object) const { bpf_object__close(object); }
void BpfObject::Closer::operator()(bpf_link* link) const { bpf_link__destroy(link); }

Result<BpfObject> BpfObject::open(const ProgramGroup& group, const KernelSupport& kernel) {
  BpfObject opened;
  opened.object_.reset(bpf_object__open_mem(group.object.data(), group.object.size(), nullptr));
  if (!opened.object_) return fail_errno("cannot open the BPF object", errno);

  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, opened.object_.get()) {
    const bool chosen = std::string_view(bpf_program__name(program)).starts_with(group.prefix);
    bpf_program__set_autoload(program, chosen);
    if (!chosen) continue;
    COWBELL_TRY(kernel.check(bpf_program__section_name(program)));
    if (std::string_view(bpf_program__section_name(program)) == "uprobe") {
      bpf_program__set_expected_attach_type(program, static_cast<bpf_attach_type>(kUprobeMulti));
    }
    opened.chosen_.push_back(program);
  }
  return opened;
}

void BpfObject::resize_map(const char* name, uint32_t entries) {
  bpf_map__set_max_entries(bpf_object__find_map_by_name(object_.get(), name), entries);
}

Status BpfObject::share_maps_of(const BpfObject& owner) {
  bpf_map* own = nullptr;
  bpf_object__for_each_map(own, object_.get()) {
    const int shared = bpf_map__is_internal(own) ? -1 : owner.map(bpf_map__name(own));
    if (shared >= 0 && bpf_map__reuse_fd(own, shared) != 0) {
      return fail_errno("cannot share a BPF map", errno);
    }
  }
  return {};
}

Status BpfObject::load() {
  if (const int error = bpf_object__load(object_.get()); error != 0) {
    return explain_refusal(bpf_program__section_name(chosen_.front()), -error);
  }
  return {};
}

Status BpfObject::attach() {
  for (bpf_program* program : chosen_) {
    const std::string_view section = bpf_program__section_name(program);
    if (section == "perf_event") {
      COWBELL_TRY(attach_to_minor_faults(program));
    } else if (section.find('/') != std::string_view::npos) {
      COWBELL_TRY(keep(bpf_program__attach(program), section));
    }
  }
  return {};
}

Status BpfObject::keep(bpf_link* link, std::string_view section) {
  if (link == nullptr) return explain_refusal(section, errno);
  links_.emplace_back(link);
  return {};
}

Status BpfObject::attach_to_minor_faults(bpf_program* program) {
  perf_event_attr event{};
  event.size = sizeof(event);
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
  event.sample_period = 1;
  for (int cpu = 0; cpu < libbpf_num_possible_cpus(); ++cpu) {
    const auto descriptor =
        static_cast<int>(syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC));
    if (descriptor < 0 && errno == ENODEV) continue;  // Offline.
    if (descriptor < 0) return explain_refusal("perf_event", errno);
    // A link owns its descriptor.
    Status attached = keep(bpf_program__attach_perf_event(program, descriptor), "perf_event");
    if (!attached) {
      close(descriptor);
      return attached;
    }
  }
  return {};
}

int BpfObject::map(const char* name) const {
  return bpf_object__find_map_fd_by_name(object_.get(), name);
}

int BpfObject::program(const char* name) const {
  return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name));
}

}  // namespace cowbell::agent
