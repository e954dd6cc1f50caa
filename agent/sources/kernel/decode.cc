#include "agent/sources/kernel/decode.h"

namespace cowbell::agent {
namespace {

static_assert(KernelHistogram::kBuckets == COWBELL_BUCKETS);
static_assert(int(FileKind::kAof) == COWBELL_FILE_AOF && int(FileKind::kRdb) == COWBELL_FILE_RDB &&
              int(FileKind::kOther) == COWBELL_FILE_OTHER);
static_assert(int(DelayKind::kSync) == COWBELL_DELAY_SYNC &&
              int(DelayKind::kDiskWrite) == COWBELL_DELAY_WRITE &&
              int(DelayKind::kReclaim) == COWBELL_DELAY_RECLAIM &&
              int(DelayKind::kCompaction) == COWBELL_DELAY_COMPACTION &&
              int(DelayKind::kCpuWait) == COWBELL_DELAY_CPU_WAIT);

KernelHistogram decode_histogram(const cowbell_histogram& live) {
  KernelHistogram histogram;
  for (size_t i = 0; i < KernelHistogram::kBuckets; ++i) {
    histogram.buckets[i] = read_live(live.buckets[i]);
  }
  histogram.sum_ns = read_live(live.sum_ns);
  return histogram;
}

CommandThreadTimes decode_times(const cowbell_counters& live, const Attachments& attached) {
  const auto measured = [&](Probe probe, const __u64& counter) {
    return attached.has(probe) ? std::optional(read_live(counter)) : std::nullopt;
  };
  const auto& delays = live.command_delay_ns;
  return {
      .fork_ns = measured(Probe::kFork, live.command_fork_ns),
      .cow_fault_ns = measured(Probe::kCowTime, live.command_cow_fault_ns),
      .sync_ns = measured(Probe::kSync, delays[COWBELL_DELAY_SYNC]),
      .disk_write_ns = measured(Probe::kDiskWrite, delays[COWBELL_DELAY_WRITE]),
      .reclaim_ns = measured(Probe::kReclaim, delays[COWBELL_DELAY_RECLAIM]),
      .compaction_ns = measured(Probe::kCompaction, delays[COWBELL_DELAY_COMPACTION]),
      .cpu_wait_ns = measured(Probe::kCpuWait, delays[COWBELL_DELAY_CPU_WAIT]),
  };
}

CopyTotals decode_totals(const cowbell_totals& raw) {
  return {raw.cow_faults,   raw.cow_copied_bytes,
          raw.cow_fault_ns, raw.collapse_copied_bytes,
          raw.thp_splits,   raw.syncs,
          raw.sync_ns};
}

ForkEvent decode_fork(const cowbell_event& raw, const Attachments& attached) {
  ForkEvent fork{
      .child_pid = static_cast<int>(raw.child_pid),
      .error = raw.status,
      .on_command_thread = raw.on_command_thread != 0,
      .duration_ns = raw.duration_ns,
      .page_table_bytes = raw.page_table_bytes,
      .totals = decode_totals(raw.totals),
  };
  if (attached.has(Probe::kPageTableCopy)) fork.page_table_copy_ns = raw.page_table_copy_ns;
  if (attached.has(Probe::kReclaim)) fork.reclaim_ns = raw.reclaim_ns;
  if (attached.has(Probe::kCpuWait)) fork.off_cpu_ns = raw.off_cpu_ns;
  return fork;
}

}  // namespace

KernelFigures decode_figures(const cowbell_counters& live, const Attachments& attached) {
  KernelFigures figures;
  const cowbell_totals& totals = live.totals;
  if (attached.has(Probe::kFork)) figures.fork_duration = decode_histogram(live.fork);
  if (attached.has(Probe::kPageTableCopy)) {
    figures.page_table_copy = decode_histogram(live.page_table_copy);
  }
  if (attached.has(Probe::kCow)) {
    figures.cow = {read_live(totals.cow_faults), read_live(totals.cow_copied_bytes)};
  }
  if (attached.has(Probe::kCowTime)) figures.cow_fault_duration = decode_histogram(live.cow_fault);
  if (attached.has(Probe::kThpSplit)) figures.thp_splits = read_live(totals.thp_splits);
  if (attached.has(Probe::kThpCollapse)) {
    figures.thp_collapses = {read_live(live.thp_collapses),
                             read_live(totals.collapse_copied_bytes)};
  }
  if (attached.has(Probe::kSync)) {
    SyncFigures& syncs = figures.syncs.emplace();
    for (size_t kind = 0; kind < syncs.duration.size(); ++kind) {
      syncs.duration[kind] = decode_histogram(live.sync[kind]);
    }
  }
  figures.command_thread = decode_times(live, attached);
  return figures;
}

KernelEvent decode_event(const cowbell_event& raw, const Attachments& attached) {
  KernelEvent event{raw.target, raw.ended_ns};
  if (raw.type == COWBELL_EVENT_FORK) {
    event.detail = decode_fork(raw, attached);
  } else if (raw.type == COWBELL_EVENT_CHILD_EXIT) {
    event.detail = ChildExitEvent{static_cast<int>(raw.child_pid), raw.status, raw.duration_ns,
                                  decode_totals(raw.totals)};
  } else {
    event.detail = DelayEvent{DelayKind(raw.delay), raw.duration_ns, FileKind(raw.file),
                              raw.on_command_thread != 0, raw.in_child != 0};
  }
  return event;
}

}  // namespace cowbell::agent
