#include "agent/model/stall_advice.h"

namespace cowbell::agent {
namespace {

// Each way of dropping a value has a setting of its own.
std::string_view advice_on_freeing(std::string_view command) {
  if (command == "DEL") return "Use UNLINK, or set lazyfree-lazy-user-del yes.";
  if (command.starts_with("FLUSH")) return "Add ASYNC, or set lazyfree-lazy-user-flush yes.";
  if (command.empty() || command == "EXEC" || command.starts_with("EVAL") ||
      command.starts_with("FCALL")) {
    return "Set lazyfree-lazy-user-del, lazyfree-lazy-server-del, lazyfree-lazy-user-flush and "
           "replica-lazy-flush to yes.";
  }
  return "If it replaces a large value, set lazyfree-lazy-server-del yes or UNLINK the key first. "
         "If it removes many elements, remove fewer at a time.";
}

// For a slow command or a busy turn. Empty if the work has no advice of its own.
std::string_view advice_on_work(std::string_view work, std::string_view command) {
  if (work == "freeing") return advice_on_freeing(command);
  if (work == "loading") {
    return "Set replica-lazy-flush yes, and avoid full syncs with a larger repl-backlog-size.";
  }
  if (work == "publishing") return "Subscribe to channels by name, and to fewer patterns.";
  if (work == "script") return "Split the script, so that each call does a bounded amount of work.";
  if (work == "transaction") return "Put fewer commands between MULTI and EXEC.";
  if (work == "saving") return "Use BGSAVE instead of SAVE.";
  if (work == "rehashing")
    return "Split the largest keys, or the data, so that tables stay smaller.";
  if (work == "defragmenting") return "Lower active-defrag-cycle-max.";
  if (work == "tls_handshakes" || work == "accepting" || work == "closing_clients") {
    return "Have clients keep their connections in a pool, and spread out their reconnections.";
  }
  return "";
}

}  // namespace

std::string_view advice_for(const StallRecord& stall) {
  using enum StallCause;
  const std::string_view on_work = advice_on_work(stall.work, stall.command);
  if ((stall.cause == kSlowCommand || stall.cause == kBusy) && !on_work.empty()) return on_work;
  switch (stall.cause) {
    case kFork:
      return "Put the heap on huge pages (see `cowbell tune`), or split the data over more "
             "servers.";
    case kCow:
      return "Save less often or at a quieter time; `cowbell profile` shows which code faults.";
    case kDisk:
      return "Use a faster or less busy disk, BGSAVE instead of SAVE, or appendfsync everysec.";
    case kReclaim: return "Raise the cgroup's memory limit, or lower maxmemory.";
    case kCpuThrottling:
      return "Raise or remove the cgroup's CPU limit; a save needs a second core.";
    case kEviction: return "Lower maxmemory-eviction-tenacity, and set lazyfree-lazy-eviction yes.";
    case kExpiry: return "Set lazyfree-lazy-expire yes, and spread TTLs out.";
    case kSlowCommand:
      return "Replace commands that visit many elements at once with SCAN and its kin, or with "
             "smaller ranges.";
    case kCpuWait:
      return "Give the server a core of its own, or raise its CPU weight; move or renice what "
             "competes with it.";
    case kSteal:
      return "Move to a virtual machine with dedicated cores, or to a less crowded host.";
    case kSwap:
      return "Lower maxmemory or add memory, and keep the server out of swap (MemorySwapMax=0).";
    case kStopped:
      return "Find what stopped it: SIGSTOP, a debugger, or a container's pause or checkpoint.";
    case kBlocked:
      return "Fix what the call waits for, such as the reader of its log or a peer that does not "
             "answer.";
    case kPaused:
      return "Find who sends CLIENT PAUSE or starts failovers or shutdowns, and shorten the "
             "timeout.";
    case kBusy:
      return "Shorten pipelines and spread bursts out, or split the load over more servers.";
    case kNetwork:
      return "Look between client and server: retransmissions (`ss -ti`), full queues, a proxy.";
    case kUnknown: break;
  }
  return "Run the agent on the server's host, with its probes and cowbell-profile, to learn more.";
}

}  // namespace cowbell::agent
