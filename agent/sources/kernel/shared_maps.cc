#include "agent/sources/kernel/shared_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <utility>

#include "agent/sources/kernel/clock.h"
#include "agent/sources/kernel/decode.h"
#include "common/descriptor.h"

namespace cowbell::agent {
namespace {

// Null, with errno set, on failure.
template <typename Value>
std::shared_ptr<Value> map_array(int descriptor, size_t entries) {
  const size_t size = sizeof(Value) * entries;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<Value*>(start), [size](Value* mapped) { munmap(mapped, size); }};
}

// In batches, because a walk from key to key starts again whenever the kernel deletes its key.
template <typename Value>
std::vector<std::pair<uint32_t, Value>> entries_of(int hash_map) {
  constexpr uint32_t kBatch = 64;
  std::vector<std::pair<uint32_t, Value>> entries;
  std::array<uint32_t, kBatch> keys{};
  std::array<Value, kBatch> values{};
  uint32_t position = 0;
  for (int result = 0; result == 0;) {
    uint32_t count = kBatch;
    result = bpf_map_lookup_batch(hash_map, &position, &position, keys.data(), values.data(),
                                  &count, nullptr);
    if (result != 0 && result != -ENOENT) break;
    for (uint32_t i = 0; i < count; ++i) entries.emplace_back(keys[i], values[i]);
  }
  return entries;
}

}  // namespace

Result<std::unique_ptr<SharedMaps>> SharedMaps::open(const BpfObject& core, uint32_t max_targets) {
  auto maps = std::make_unique<SharedMaps>();
  maps->processes_ = core.map("processes");
  maps->syncs_ = core.map("syncs");
  maps->host_pid_program_ = core.program("processes_host_pid");
  maps->globals_ = map_array<cowbell_globals>(core.map("globals"), 1);
  maps->counters_ = map_array<cowbell_counters>(core.map("counters"), max_targets);
  if (!maps->globals_ || !maps->counters_) return fail_errno("cannot map the counters", errno);

  const auto take = [](void* self, void* event, size_t) {
    static_cast<SharedMaps*>(self)->taken_.push_back(*static_cast<cowbell_event*>(event));
    return 0;
  };
  ring_buffer* ring = ring_buffer__new(core.map("events"), take, maps.get(), nullptr);
  if (ring == nullptr) return fail_errno("cannot map the event buffer", errno);
  maps->ring_.reset(ring, ring_buffer__free);
  return maps;
}

uint64_t SharedMaps::oldest_sync_start_ns(TargetId target) const {
  const cowbell_counters& counts = counters(target);
  // Spares the walk through the map.
  if (read_live(counts.totals.syncs) == read_live(counts.syncs_begun)) return 0;
  uint64_t oldest = 0;
  for (const auto& [thread, sync] : entries_of<cowbell_sync>(syncs_)) {
    if (sync.target == target && (oldest == 0 || sync.started_ns < oldest)) {
      oldest = sync.started_ns;
    }
  }
  return oldest;
}

void SharedMaps::note_late_reply(TargetId target) const {
  cowbell_loop& loop = counters_.get()[target].loop;
  if (read_live(loop.has_io_threads) == 0) return;
  __atomic_store_n(&loop.request_waited_ns, kernel_now_ns(), __ATOMIC_RELAXED);
}

bool SharedMaps::has_children() const {
  return std::ranges::any_of(entries_of<cowbell_process>(processes_),
                             [](const auto& entry) { return entry.second.parent != 0; });
}

Result<uint32_t> SharedMaps::host_pid(int pid) const {
  const std::string what = "cannot watch process " + std::to_string(pid);
  const Descriptor pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd) return fail_errno(what, errno);
  const uint64_t argument = pidfd.get();
  bpf_test_run_opts run{.sz = sizeof(run), .ctx_in = &argument, .ctx_size_in = sizeof(argument)};
  if (bpf_prog_test_run_opts(host_pid_program_, &run) != 0) return fail_errno(what, errno);
  if (run.retval == 0) return fail(what + ": its pid on the host is unknown");
  return run.retval;
}

Status SharedMaps::watch(TargetId target, int pid) const {
  const Result<uint32_t> key = host_pid(pid);
  COWBELL_TRY(key);
  cowbell_process found{};
  if (bpf_map_lookup_elem(processes_, &*key, &found) == 0 && found.parent == 0) {
    if (found.target == target) return {};
    return fail("another target already watches process " + std::to_string(pid));
  }
  // An earlier server's children stay, so that their saves are seen to end.
  for (const auto& [earlier, process] : entries_of<cowbell_process>(processes_)) {
    if (process.target == target && process.parent == 0) bpf_map_delete_elem(processes_, &earlier);
  }
  counters_.get()[target].loop = {};
  const cowbell_process server{
      .target = target, .agent_pid = static_cast<uint32_t>(pid), .born_ns = kernel_now_ns()};
  if (bpf_map_update_elem(processes_, &*key, &server, BPF_ANY) != 0) {
    return fail_errno("cannot watch process " + std::to_string(pid), errno);
  }
  return {};
}

void SharedMaps::unwatch(TargetId target) const {
  for (const auto& [pid, process] : entries_of<cowbell_process>(processes_)) {
    if (process.target == target) bpf_map_delete_elem(processes_, &pid);
  }
  for (const auto& [thread, sync] : entries_of<cowbell_sync>(syncs_)) {
    if (sync.target == target) bpf_map_delete_elem(syncs_, &thread);
  }
}

int SharedMaps::event_descriptor() const { return ring_buffer__epoll_fd(ring_.get()); }

std::vector<cowbell_event> SharedMaps::take_events() {
  ring_buffer__consume(ring_.get());
  return std::exchange(taken_, {});
}

}  // namespace cowbell::agent
