#include "agent/profile/sampler.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "skeletons/stacks.skel.h"

namespace cowbell::agent {

Result<std::unique_ptr<Sampler>> Sampler::start(int pid, Consumer consumer) {
  route_libbpf_messages();
  const Result<KernelSupport> kernel = KernelSupport::read();
  COWBELL_TRY(kernel);
  auto sampler = std::make_unique<Sampler>();
  sampler->consumer_ = std::move(consumer);
  COWBELL_TRY(sampler->attach_processes(*kernel));
  COWBELL_TRY(sampler->attach_faults(*kernel));

  const auto take = [](void* self, void* sample, size_t) {
    static_cast<Sampler*>(self)->consumer_(*static_cast<cowbell_stack_sample*>(sample));
    return 0;
  };
  ring_buffer* ring =
      ring_buffer__new(sampler->faults_.map("samples"), take, sampler.get(), nullptr);
  if (ring == nullptr) return fail_errno("cannot map the buffer of samples", errno);
  sampler->samples_.reset(ring, ring_buffer__free);
  COWBELL_TRY(sampler->maps_->watch(0, pid));
  return sampler;
}

Status Sampler::attach_processes(const KernelSupport& kernel) {
  constexpr uint32_t kRoom = 256;
  Result<BpfObject> object =
      BpfObject::open(recipes_for(Probe::kProcesses).front().programs, kernel);
  COWBELL_TRY(object);
  processes_ = std::move(*object);
  processes_.resize_map("processes", kRoom);
  processes_.resize_map("threads", kRoom);
  COWBELL_TRY(processes_.load());
  COWBELL_TRY(processes_.attach());
  Result<std::unique_ptr<SharedMaps>> maps = SharedMaps::open(processes_, 1);
  COWBELL_TRY(maps);
  maps_ = std::move(*maps);
  maps_->globals().page_size = sysconf(_SC_PAGESIZE);
  return {};
}

// By the agent's recipes, from an object whose programs have the same names.
Status Sampler::attach_faults(const KernelSupport& kernel) {
  size_t size = 0;
  const auto* bytes = static_cast<const char*>(stacks_bpf::elf_bytes(&size));
  std::string obstacles;
  for (const Recipe& recipe : recipes_for(Probe::kCow)) {
    Result<BpfObject> object = BpfObject::open({{bytes, size}, recipe.programs.prefix}, kernel);
    Status status = object ? object->share_maps_of(processes_) : Failure(object.error());
    if (status) status = object->load();
    if (status) status = object->attach();
    if (status) {
      faults_ = std::move(*object);
      mechanism_ = name_of(recipe.mechanism);
      return {};
    }
    obstacles += (obstacles.empty() ? "" : "; ") + status.error().message;
  }
  return fail(obstacles);
}

void Sampler::drain() { ring_buffer__consume(samples_.get()); }

void Sampler::stop() {
  maps_->unwatch(0);
  drain();
}

bool Sampler::child_ended() {
  const std::vector<cowbell_event> events = maps_->take_events();
  return std::any_of(events.begin(), events.end(), [](const cowbell_event& event) {
    return event.type == COWBELL_EVENT_CHILD_EXIT;
  });
}

}  // namespace cowbell::agent
