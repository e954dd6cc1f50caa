#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>

#include "agent/model/stall_suspects.h"
#include "agent/model/stall_work.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

enum class CallKind : uint8_t { kOther, kSync, kTransfer, kPath, kSleep, kFork };

struct SystemCall {
  int number;
  std::string_view name;
  CallKind kind = CallKind::kOther;
};

#define COWBELL_CALL(name, kind) \
  SystemCall { SYS_##name, #name, CallKind::kind }

constexpr std::array kSystemCalls{
    COWBELL_CALL(fsync, kSync),
    COWBELL_CALL(fdatasync, kSync),
    COWBELL_CALL(sync_file_range, kSync),
    COWBELL_CALL(read, kTransfer),
    COWBELL_CALL(readv, kTransfer),
    COWBELL_CALL(pread64, kTransfer),
    COWBELL_CALL(write, kTransfer),
    COWBELL_CALL(writev, kTransfer),
    COWBELL_CALL(pwrite64, kTransfer),
    COWBELL_CALL(ftruncate, kTransfer),
    COWBELL_CALL(fstat, kTransfer),
    COWBELL_CALL(fadvise64, kTransfer),
    COWBELL_CALL(fallocate, kTransfer),
    COWBELL_CALL(openat, kPath),
    COWBELL_CALL(close, kPath),
    COWBELL_CALL(unlinkat, kPath),
    COWBELL_CALL(renameat2, kPath),
    COWBELL_CALL(newfstatat, kPath),
    COWBELL_CALL(statx, kPath),
    COWBELL_CALL(faccessat, kPath),
    COWBELL_CALL(mkdirat, kPath),
    COWBELL_CALL(linkat, kPath),
    COWBELL_CALL(nanosleep, kSleep),
    COWBELL_CALL(clock_nanosleep, kSleep),
    COWBELL_CALL(clone, kFork),
    COWBELL_CALL(futex, kOther),
    COWBELL_CALL(ppoll, kOther),
    COWBELL_CALL(pselect6, kOther),
    COWBELL_CALL(connect, kOther),
    COWBELL_CALL(accept, kOther),
    COWBELL_CALL(accept4, kOther),
    COWBELL_CALL(socket, kOther),
    COWBELL_CALL(epoll_ctl, kOther),
    COWBELL_CALL(waitid, kOther),
    COWBELL_CALL(mremap, kOther),
    COWBELL_CALL(brk, kOther),
    COWBELL_CALL(sendto, kOther),
    COWBELL_CALL(sendmsg, kOther),
    COWBELL_CALL(recvfrom, kOther),
    COWBELL_CALL(wait4, kOther),
    COWBELL_CALL(flock, kOther),
    COWBELL_CALL(fcntl, kOther),
    COWBELL_CALL(mmap, kOther),
    COWBELL_CALL(munmap, kOther),
    COWBELL_CALL(madvise, kOther),
    COWBELL_CALL(renameat, kPath),
#ifdef __x86_64__
    COWBELL_CALL(open, kPath),
    COWBELL_CALL(unlink, kPath),
    COWBELL_CALL(rename, kPath),
    COWBELL_CALL(stat, kPath),
    COWBELL_CALL(access, kPath),
    COWBELL_CALL(mkdir, kPath),
    COWBELL_CALL(link, kPath),
    COWBELL_CALL(fork, kFork),
    COWBELL_CALL(poll, kOther),
    COWBELL_CALL(select, kOther),
#endif
};

SystemCall call_of(const StackSample& sample) {
  const auto* found = std::ranges::find(kSystemCalls, sample.call, &SystemCall::number);
  return found != kSystemCalls.end() ? *found : SystemCall{sample.call};
}

// Such as "write on a pipe (descriptor 1), called by serverLogRaw".
std::string describe_call(const StackSample& sample) {
  std::string text(call_of(sample).name);
  if (text.empty()) {
    text = sample.call < 0 ? "a page fault" : fmt::format("system call {}", sample.call);
  }
  const std::string file = plain_text(sample.file_name, 64);
  switch (sample.file_type) {
    case FileType::kNone: break;
    case FileType::kFile: text += " on " + file; break;
    case FileType::kDevice: text += " on the device " + file; break;
    case FileType::kSocket:
      text += fmt::format(" on a socket (descriptor {})", sample.descriptor);
      break;
    case FileType::kPipe:
      text += fmt::format(" on {} (descriptor {})", file.empty() ? "a pipe" : "the pipe " + file,
                          sample.descriptor);
  }
  if (has_kernel_frame(sample, {"rwsem_down", "lock_mm_and_find_vma"}) &&
      sample.file_type == FileType::kNone) {
    text += ", for a lock in the kernel";
  }
  const std::string_view caller = caller_in(sample);
  return caller.empty() ? text : fmt::format("{}, called by {}", text, caller);
}

bool is_reclaiming(const StackSample& sample) {
  return has_kernel_frame(sample, {"try_to_free_", "handle_over_high", "try_to_compact_pages",
                                   "reclaim_throttle", "throttle_direct_reclaim"});
}

bool is_swapping_in(const StackSample& sample) {
  return has_kernel_frame(sample, {"do_swap_page", "swapin_", "swap_read"});
}

// Its program's own pages can be dropped, and read again, on a host that has no swap.
bool is_paging_in(const StackSample& sample) {
  return !is_reclaiming(sample) &&
         (is_swapping_in(sample) ||
          (sample.blocked && has_kernel_frame(sample, {"filemap_fault"})));
}

bool is_on_disk(const StackSample& sample) {
  const CallKind kind = call_of(sample).kind;
  if (kind == CallKind::kTransfer) return sample.file_type == FileType::kFile;
  if (kind != CallKind::kPath) return kind == CallKind::kSync;
  if (has_kernel_frame(sample, {"fifo_open", "sock_close", "_lease"})) return false;
  // Sockets are closed by the same call, but that neither sleeps nor drops a file's pages.
  return sample.blocked || sample.call != SYS_close ||
         has_kernel_frame(sample, {"truncate_inode_pages_range", "_evict_inode"});
}

bool is_asleep(const StackSample& sample) {
  return sample.blocked && call_of(sample).kind == CallKind::kSleep;
}

Suspect blocked_where(const StallCase& stall, const StallStacks::Filter& filter) {
  const StackSample* longest = stall.stacks.heaviest(filter);
  if (longest == nullptr) return {};
  const double seconds = stall.stacks.seconds_where(filter);
  return {
      StallCause::kBlocked, seconds,
      fmt::format("it was blocked for {} in {}", duration_text(seconds), describe_call(*longest))};
}

}  // namespace

Suspect suspect_stopped(const StallCase& stall) {
  const bool only_seen = stall.clues.stopped && !stall.clues.turn;
  const double seconds = only_seen ? stall.clues.seconds : ns_to_seconds(stall.spent.stopped_ns);
  return {StallCause::kStopped, seconds,
          fmt::format("it was stopped for {} by a signal, a debugger or its cgroup's freezer",
                      duration_text(seconds))};
}

Suspect suspect_steal(const StallCase& stall) {
  const double seconds = ns_to_seconds(stall.spent.stolen_ns);
  return {StallCause::kSteal, seconds,
          "the hypervisor took its virtual CPU away for " + duration_text(seconds)};
}

Suspect suspect_throttling(const StallCase& stall) {
  double seconds = std::min(stall.clues.throttled_seconds.value_or(0), stall.clues.seconds);
  if (stall.clues.turn) {
    seconds = std::max(std::min(seconds, ns_to_seconds(stall.spent.cpu_wait_ns)),
                       ns_to_seconds(stall.spent.throttled_ns));
  }
  return {StallCause::kCpuThrottling, seconds,
          fmt::format("its cgroup's CPU limit held it back for {}{}", duration_text(seconds),
                      stall.clues.fork ? ", in a fork" : "")};
}

Suspect suspect_cpu_wait(const StallCase& stall) {
  const double seconds = ns_to_seconds(stall.spent.cpu_wait_ns);
  std::string evidence = "it waited " + duration_text(seconds) + " for a CPU on a busy host";
  if (stall.spent.rival_pid != 0) {
    evidence += fmt::format(", behind {} (process {})", plain_text(stall.spent.rival_name, 16),
                            stall.spent.rival_pid);
  }
  return {StallCause::kCpuWait, seconds, evidence};
}

Suspect suspect_swap(const StallCase& stall) {
  const StackSample* longest = stall.stacks.heaviest(is_paging_in);
  if (longest == nullptr) return {};
  const double seconds = stall.stacks.seconds_where(is_paging_in);
  return {StallCause::kSwap, seconds,
          fmt::format("it spent {} reading its memory back from {}, in {} major faults",
                      duration_text(seconds), is_swapping_in(*longest) ? "swap" : "mapped files",
                      stall.spent.major_faults)};
}

Suspect suspect_reclaim(const StallCase& stall) {
  const double compaction = stall.less_waiting(ns_to_seconds(stall.spent.compaction_ns));
  // A cgroup over memory.high also sleeps, which only the stacks show.
  const double reclaim = std::max(stall.less_waiting(ns_to_seconds(stall.spent.reclaim_ns)),
                                  stall.stacks.seconds_where(is_reclaiming) - compaction);
  return {StallCause::kReclaim, reclaim + compaction,
          fmt::format("it waited for memory: {} in reclaim, {} in compaction",
                      duration_text(reclaim), duration_text(compaction))};
}

Suspect suspect_fork(const StallCase& stall) {
  const std::optional<ForkEvent>& fork = stall.clues.fork;
  double seconds = ns_to_seconds(stall.spent.fork_ns);
  if (!stall.clues.turn && !stall.clues.kept_serving && stall.excess("total_forks") > 0) {
    seconds = stall.clues.after->info.number("latest_fork_usec").value_or(0) / 1e6;
  }
  std::string evidence = "fork took " + duration_text(seconds);
  if (fork && fork->page_table_copy_ns) {
    evidence += fmt::format(": {} to copy {} of page tables",
                            duration_text(ns_to_seconds(*fork->page_table_copy_ns)),
                            size_text(static_cast<double>(fork->page_table_bytes)));
  }
  const double off_cpu = fork ? ns_to_seconds(fork->off_cpu_ns.value_or(0)) : 0;
  if (off_cpu > 0.001) evidence += ", " + duration_text(off_cpu) + " off the CPU";
  return {StallCause::kFork, seconds - std::min(off_cpu, stall.waited), evidence};
}

Suspect suspect_cow(const StallCase& stall) {
  const auto is_copying = [](const StackSample& sample) {
    return has_kernel_frame(sample, {"wp_page"}) && !is_reclaiming(sample);
  };
  const double seconds =
      std::max(ns_to_seconds(stall.spent.cow_fault_ns), stall.stacks.seconds_where(is_copying));
  return {StallCause::kCow, seconds, duration_text(seconds) + " in faults that copied pages"};
}

Suspect suspect_disk(const StallCase& stall) {
  if (!stall.clues.turn) {
    const double reported = stall.spike_seconds("aof-");
    return {StallCause::kDisk, reported,
            "the server waited " + duration_text(reported) + " for its AOF"};
  }
  const double seconds = std::max(stall.stacks.seconds_where(is_on_disk),
                                  stall.less_waiting(ns_to_seconds(stall.spent.sync_ns)));
  const StackSample* longest = stall.stacks.heaviest(is_on_disk);
  return {StallCause::kDisk, seconds,
          fmt::format("it spent {} on files, the longest in {}", duration_text(seconds),
                      longest != nullptr ? describe_call(*longest) : "a sync")};
}

Suspect suspect_blocked(const StallCase& stall) {
  return blocked_where(stall, [](const StackSample& sample) {
    return sample.blocked && !is_asleep(sample) && !is_on_disk(sample) && !is_paging_in(sample) &&
           !is_reclaiming(sample) && call_of(sample).kind != CallKind::kFork;
  });
}

Suspect suspect_sleep(const StallCase& stall) { return blocked_where(stall, is_asleep); }

Suspect suspect_network(const StallCase& stall) {
  if (!stall.clues.kept_serving) return {};
  return {StallCause::kNetwork, stall.clues.seconds,
          fmt::format("a reply took {} to reach the agent, while the server was free to serve",
                      duration_text(stall.clues.seconds))};
}

}  // namespace cowbell::agent
