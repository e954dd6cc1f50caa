#include "agent/sources/kernel/recipes.h"

#include "probes/shared.h"
#include "skeletons/collapses.skel.h"
#include "skeletons/delays.skel.h"
#include "skeletons/faults.skel.h"
#include "skeletons/files.skel.h"
#include "skeletons/fork.skel.h"
#include "skeletons/processes.skel.h"
#include "skeletons/syscalls.skel.h"

namespace cowbell::agent {
namespace {

template <typename Skeleton>
ProgramGroup group_of(std::string_view prefix) {
  size_t size = 0;
  const void* bytes = Skeleton::elf_bytes(&size);
  return {{static_cast<const char*>(bytes), size}, prefix};
}

std::vector<Recipe> all_recipes() {
  using enum Probe;
  using enum Mechanism;
  const ProgramGroup syscalls = group_of<syscalls_bpf>("syscalls");
  return {
      {kProcesses, kTracepoint, group_of<processes_bpf>("processes")},

      {kFork, kFentry, group_of<fork_bpf>("fork_fentry")},
      {kFork, kKprobe, group_of<fork_bpf>("fork_kprobe")},
      {kFork, kTracepoint, syscalls, COWBELL_CALL_FORK},

      {kPageTableCopy, kFentry, group_of<fork_bpf>("copy_fentry"), 0, kFork},
      {kPageTableCopy, kKprobe, group_of<fork_bpf>("copy_kprobe"), 0, kFork},
      {kPageTableCopy, kTracepoint, group_of<fork_bpf>("copy_tracepoint"), 0, kFork},

      {kCow, kFentry, group_of<faults_bpf>("cow_fentry")},
      {kCow, kKprobe, group_of<faults_bpf>("cow_kprobe")},
      {kCow, kTracepoint, group_of<faults_bpf>("cow_tracepoint"), 0, {}, {}, true},

      {kCowTime, kFentry, group_of<faults_bpf>("cow_fentry"), 0, kCow, kFentry},
      {kCowTime, kKprobe, group_of<faults_bpf>("cow_kprobe"), 0, kCow, kKprobe},
      {kCowTime, kPerfEvent, group_of<faults_bpf>("cow_perf_event"), 0, kCow, kTracepoint},

      {kThpSplit, kFentry, group_of<faults_bpf>("split_fentry")},
      {kThpSplit, kKprobe, group_of<faults_bpf>("split_kprobe")},
      {kThpSplit, kTracepoint, group_of<faults_bpf>("split_tracepoint"), 0, kCow, kTracepoint},

      {kSync, kFentry, group_of<files_bpf>("sync_fentry")},
      {kSync, kKprobe, group_of<files_bpf>("sync_kprobe")},
      {kSync, kTracepoint, syscalls, COWBELL_CALL_SYNC},

      {kDiskWrite, kFentry, group_of<files_bpf>("write_fentry")},
      {kDiskWrite, kKprobe, group_of<files_bpf>("write_kprobe")},
      {kDiskWrite, kTracepoint, syscalls, COWBELL_CALL_WRITE},

      // These have tracepoints of their own, which no function probe would better.
      {kThpCollapse, kTracepoint, group_of<collapses_bpf>("collapse")},
      {kReclaim, kTracepoint, group_of<delays_bpf>("reclaim")},
      {kCompaction, kTracepoint, group_of<delays_bpf>("compaction")},
      {kCpuWait, kTracepoint, group_of<delays_bpf>("cpu_wait")},
  };
}

}  // namespace

std::vector<Recipe> recipes_for(Probe probe) {
  std::vector<Recipe> recipes = all_recipes();
  std::erase_if(recipes, [probe](const Recipe& recipe) { return recipe.probe != probe; });
  return recipes;
}

}  // namespace cowbell::agent
