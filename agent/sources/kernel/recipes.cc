#include "agent/sources/kernel/recipes.h"

#include "skeletons/calls.skel.h"
#include "skeletons/collapses.skel.h"
#include "skeletons/faults.skel.h"
#include "skeletons/files.skel.h"
#include "skeletons/fork.skel.h"
#include "skeletons/processes.skel.h"
#include "skeletons/reclaim.skel.h"
#include "skeletons/scheduler.skel.h"
#include "skeletons/syscalls.skel.h"

namespace cowbell::agent {
namespace {

template <typename Skeleton>
ProgramGroup group_of(std::string_view prefix, Occasion occasion = Occasion::kAlways) {
  size_t size = 0;
  const void* bytes = Skeleton::elf_bytes(&size);
  return {{static_cast<const char*>(bytes), size}, prefix, occasion};
}

std::vector<Recipe> all_recipes() {
  using enum Probe;
  using enum Mechanism;
  using enum Occasion;
  const ProgramGroup scheduler = group_of<scheduler_bpf>("scheduler");
  const ProgramGroup calls = group_of<calls_bpf>("calls");
  const ProgramGroup address_space_lock = group_of<fork_bpf>("copy_tracepoint");
  return {
      {kProcesses, kTracepoint, group_of<processes_bpf>("processes")},
      {kStalls, kTracepoint, scheduler},
      {kCpuWait, kTracepoint, scheduler},

      {kFork, kFentry, group_of<fork_bpf>("fork_fentry")},
      {kFork, kKprobe, group_of<fork_bpf>("fork_kprobe")},
      {kFork, kUprobe, calls},
      {kFork, kTracepoint, address_space_lock},

      {kPageTableCopy, kFentry, group_of<fork_bpf>("copy_fentry"), kFork},
      {kPageTableCopy, kKprobe, group_of<fork_bpf>("copy_kprobe"), kFork},
      {kPageTableCopy, kTracepoint, address_space_lock, kFork},

      {kCow, kFentry, group_of<faults_bpf>("cow_fentry")},
      {kCow, kKprobe, group_of<faults_bpf>("cow_kprobe")},
      {kCow, kTracepoint, group_of<faults_bpf>("cow_tracepoint", kWhileCopying), kFork, {}, true},

      {kCowTime, kFentry, group_of<faults_bpf>("cow_fentry"), kCow, kFentry},
      {kCowTime, kKprobe, group_of<faults_bpf>("cow_kprobe"), kCow, kKprobe},
      {kCowTime, kPerfEvent, group_of<faults_bpf>("cow_perf_event", kWhileCopying), kCow,
       kTracepoint},

      {kThpSplit, kFentry, group_of<faults_bpf>("split_fentry")},
      {kThpSplit, kKprobe, group_of<faults_bpf>("split_kprobe")},
      {kThpSplit, kTracepoint, group_of<faults_bpf>("split_tracepoint", kWhileCopying), kCow,
       kTracepoint},

      {kSync, kFentry, group_of<files_bpf>("sync_fentry")},
      {kSync, kKprobe, group_of<files_bpf>("sync_kprobe")},
      {kSync, kUprobe, calls},
      {kSync, kScheduler, scheduler},

      {kChildSync, kFentry, group_of<files_bpf>("sync_fentry"), kSync, kFentry},
      {kChildSync, kKprobe, group_of<files_bpf>("sync_kprobe"), kSync, kKprobe},
      {kChildSync, kTracepoint, group_of<syscalls_bpf>("syscalls", kWhileChildLives), kFork},

      // These have tracepoints of their own, which no function probe would better.
      {kThpCollapse, kTracepoint, group_of<collapses_bpf>("collapse")},
      {kReclaim, kTracepoint, group_of<reclaim_bpf>("reclaim")},
      {kCompaction, kTracepoint, group_of<reclaim_bpf>("compaction")},
  };
}

}  // namespace

std::vector<Recipe> recipes_for(Probe probe) {
  std::vector<Recipe> recipes = all_recipes();
  std::erase_if(recipes, [probe](const Recipe& recipe) { return recipe.probe != probe; });
  return recipes;
}

}  // namespace cowbell::agent
