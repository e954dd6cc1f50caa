#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "agent/sources/kernel/kernel_support.h"
#include "agent/sources/kernel/recipes.h"
#include "common/result.h"

struct bpf_link;
struct bpf_object;
struct bpf_program;

namespace cowbell::agent {

// One group of programs and its maps. Destroying it detaches them.
class BpfObject {
 public:
  // Fails if the kernel lacks a function or tracepoint that the group names.
  static Result<BpfObject> open(const ProgramGroup& group, const KernelSupport& kernel);

  // Before load().
  void resize_map(const char* name, uint32_t entries);
  // Before load(). Takes, in place of its own, each map that `owner` has by the same name.
  Status share_maps_of(const BpfObject& owner);

  Status load();
  // A perf_event program is run at the end of every minor fault. A uprobe is left to CallProbes.
  Status attach();
  void detach() { links_.clear(); }

  // After load(): descriptors that this object owns.
  int map(const char* name) const;
  int program(const char* name) const;

 private:
  struct Closer {
    void operator()(bpf_object* object) const;
    void operator()(bpf_link* link) const;
  };

  Status keep(bpf_link* link, std::string_view section);
  Status attach_to_minor_faults(bpf_program* program);

  std::unique_ptr<bpf_object, Closer> object_;
  std::vector<bpf_program*> chosen_;
  std::vector<std::unique_ptr<bpf_link, Closer>> links_;
};

}  // namespace cowbell::agent
