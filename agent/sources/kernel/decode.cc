#include "agent/sources/kernel/decode.h"

#include <sys/stat.h>

#include <cstring>

namespace cowbell::agent {
namespace {

static_assert(KernelHistogram::kBuckets == COWBELL_BUCKETS);
static_assert(int(FileKind::kAof) == COWBELL_FILE_AOF && int(FileKind::kRdb) == COWBELL_FILE_RDB &&
              int(FileKind::kOther) == COWBELL_FILE_OTHER);
static_assert(int(ThreadState::kRunning) == COWBELL_STATE_RUNNING &&
              int(ThreadState::kCpuWait) == COWBELL_STATE_CPU_WAIT &&
              int(ThreadState::kBlocked) == COWBELL_STATE_BLOCKED &&
              int(ThreadState::kStopped) == COWBELL_STATE_STOPPED);

KernelHistogram decode_histogram(const cowbell_histogram& live) {
  KernelHistogram histogram;
  for (size_t i = 0; i < KernelHistogram::kBuckets; ++i) {
    histogram.buckets[i] = read_live(live.buckets[i]);
  }
  histogram.sum_ns = read_live(live.sum_ns);
  return histogram;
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
      .page_table_bytes = raw.save.page_table_bytes,
      .totals = decode_totals(raw.save.totals),
  };
  if (attached.has(Probe::kPageTableCopy)) fork.page_table_copy_ns = raw.save.page_table_copy_ns;
  if (attached.has(Probe::kReclaim)) fork.reclaim_ns = raw.save.reclaim_ns;
  if (attached.has(Probe::kCpuWait)) fork.off_cpu_ns = raw.save.off_cpu_ns;
  return fork;
}

template <size_t kSize>
std::string text_of(const char (&characters)[kSize]) {
  return {characters, strnlen(characters, kSize)};
}

StallEvent decode_stall(const cowbell_event& raw) {
  const cowbell_account& spent = raw.stall.account;
  return {.duration_ns = raw.duration_ns,
          .on_command_thread = raw.on_command_thread != 0,
          .on_worker = raw.stall.on_worker != 0,
          .in_call = raw.stall.in_call != 0,
          .thread_name = text_of(raw.stall.thread_name),
          .account = {.running_ns = spent.running_ns,
                      .cpu_wait_ns = spent.cpu_wait_ns,
                      .blocked_ns = spent.blocked_ns,
                      .stopped_ns = spent.stopped_ns,
                      .stolen_ns = spent.stolen_ns,
                      .throttled_ns = spent.throttled_ns,
                      .fork_ns = spent.fork_ns,
                      .cow_fault_ns = spent.cow_fault_ns,
                      .reclaim_ns = spent.reclaim_ns,
                      .compaction_ns = spent.compaction_ns,
                      .sync_ns = spent.sync_ns,
                      .user_ticks = spent.user_ticks,
                      .kernel_ticks = spent.kernel_ticks,
                      .reads = spent.reads,
                      .major_faults = spent.major_faults,
                      .rival_pid = static_cast<int>(spent.rival_pid),
                      .rival_name = text_of(spent.rival_name)}};
}

FileType file_type_of(unsigned mode) {
  if (mode == 0) return FileType::kNone;
  if (S_ISREG(mode) || S_ISDIR(mode)) return FileType::kFile;
  if (S_ISFIFO(mode)) return FileType::kPipe;
  return S_ISSOCK(mode) ? FileType::kSocket : FileType::kDevice;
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
  if (read_live(live.loop.seen) != 0) {
    figures.loop = {read_live(live.loop.turn_started_ns), ThreadState(read_live(live.loop.state)),
                    read_live(live.loop.has_waiters) != 0, read_live(live.loop.turns_ns),
                    read_live(live.loop.has_io_threads) != 0};
  }
  return figures;
}

KernelEvent decode_event(const cowbell_event& raw, const Attachments& attached) {
  KernelEvent event{raw.target, raw.ended_ns};
  if (raw.type == COWBELL_EVENT_FORK) {
    event.detail = decode_fork(raw, attached);
  } else if (raw.type == COWBELL_EVENT_CHILD_EXIT) {
    event.detail = ChildExitEvent{
        .child_pid = static_cast<int>(raw.child_pid),
        .wait_status = raw.status,
        .lifetime_ns = raw.duration_ns,
        .totals = decode_totals(raw.save.totals),
        .copies_unseen = attached.armed_after(Occasion::kWhileCopying, raw.ended_ns),
        .syncs_unseen = attached.armed_after(Occasion::kWhileChildLives, raw.ended_ns)};
  } else if (raw.type == COWBELL_EVENT_STALL) {
    event.detail = decode_stall(raw);
  } else {
    event.detail = QuietTurnEvent{};
  }
  return event;
}

StackSample decode_sample(const cowbell_turn_sample& raw) {
  return {.weight_ns = raw.user.weight,
          .blocked = raw.blocked != 0,
          .in_kernel = raw.in_kernel != 0,
          .call = raw.call,
          .file_type = file_type_of(raw.file_mode),
          .descriptor = raw.descriptor,
          .file_name = raw.file_mode != 0 ? text_of(raw.file_name) : "",
          .user_copy = {reinterpret_cast<const char*>(&raw.user),
                        offsetof(cowbell_stack_sample, stack) + raw.user.stack_size}};
}

}  // namespace cowbell::agent
