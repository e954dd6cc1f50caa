#include "agent/model/findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/model/eviction_findings.h"
#include "agent/model/server_figures.h"
#include "agent/model/stall_findings.h"
#include "agent/model/units.h"

namespace cowbell::agent {
namespace {

using enum Severity;
using Findings = std::vector<Finding>;

std::string bytes_text(int64_t bytes) { return size_text(static_cast<double>(bytes)); }

std::string role_and_hits(const Info& info) {
  std::string text = info.mode() == "sentinel"      ? ", as a Sentinel"
                     : info.text("role") == "slave" ? ", as a replica"
                                                    : ", as a primary";
  if (info.mode() == "cluster") text += " in a cluster";
  if (const std::optional<double> hits = hit_ratio(info)) {
    text += fmt::format("; {:.1f}% of its reads have hit", 100 * *hits);
  }
  return text;
}

void examine_availability(const TargetState& state, Findings& findings) {
  switch (state.availability) {
    case Availability::kUp:
      findings.push_back({"server", kOk, "It answers" + role_and_hits(state.poll->info) + "."});
      break;
    case Availability::kNoAccess:
      findings.push_back({"access", expects_access(state) ? kWarning : kNote,
                          "It runs, but its INFO cannot be read: " + state.problem + ".",
                          state.origin == Origin::kDiscovered
                              ? "Give its login in a [[discovered]] rule, or an address that "
                                "reaches it in a [[target]]."
                              : "Correct the target's password-file or certificate, or make room "
                                "among its clients."});
      break;
    case Availability::kLoading:
      findings.push_back({"server", kNote, "It is loading its data."});
      break;
    case Availability::kStalled:
      findings.push_back(
          {"server", kCritical, "It is stalled: " + state.problem + ".",
           "See whether it is stopped, runs a long command, or waits for its disk."});
      break;
    case Availability::kDown:
      findings.push_back({"server", kCritical, "It is down: " + state.problem + ".",
                          "Start it, or correct the target's address."});
  }
  if (state.poll && !state.process) {
    findings.push_back({"process", kNote,
                        "Only INFO figures are known: " + state.why_no_process + ".",
                        "Run the agent on the server's host. Behind a proxy or a published port, "
                        "name the target's unit, container or pid-file."});
  }
  if (state.thp) {
    const bool warns = state.thp->kind == ThpVerdict::Kind::kAlways;
    const Severity mild = state.thp->fix.empty() ? kOk : kNote;
    findings.push_back({"huge_pages", state.thp->harmful() ? kCritical : (warns ? kWarning : mild),
                        state.thp->meaning, state.thp->fix});
  }
}

void examine_headroom(const TargetState& state, Findings& findings) {
  const std::optional<int64_t> headroom = state.headroom.least();
  if (!headroom) return;
  const char* fix = "Raise the memory limit, lower maxmemory, or save on a replica.";
  const char* scope = headroom == state.headroom.host_bytes ? "on the host" : "in its cgroup";
  if (const std::optional<int64_t> extra = state.forecast.extra_memory_bytes) {
    const bool fits = state.forecast.fits != false;
    findings.push_back({"next_save", fits ? kOk : kCritical,
                        fmt::format("The next save should need {} more; {} is left {}.",
                                    bytes_text(*extra), bytes_text(*headroom), scope),
                        fits ? "" : fix});
  } else if (const std::optional<int64_t> worst = state.status.anonymous_bytes) {
    const bool fits = *worst <= *headroom;
    findings.push_back({"next_save", fits ? kOk : kNote,
                        fmt::format("No save has been measured. One could need up to {} more; {} "
                                    "is left {}.",
                                    bytes_text(*worst), bytes_text(*headroom), scope),
                        fits ? "" : fix});
  }
}

void examine_saves(const TargetState& state, const ServerPoll& poll, Findings& findings) {
  const SaveRecord* last = state.saves->empty() ? nullptr : &state.saves->back();
  const bool failed = poll.info.text("rdb_last_bgsave_status") == "err" ||
                      poll.info.text("aof_last_bgrewrite_status") == "err";
  const bool abandoned = last != nullptr && last->outcome == SaveOutcome::kAbandoned;
  if (failed || abandoned) {
    const bool known = last != nullptr && !last->detail.empty();
    findings.push_back({"last_save", failed ? kCritical : kWarning,
                        "The last save did not finish" + (known ? ": " + last->detail : "") + ".",
                        "Read the server's log; check the disk's space and the memory limit."});
  }
  if (last != nullptr && last->amplification > 2) {
    findings.push_back({"amplification", kWarning,
                        fmt::format("The last save copied {:.0f} times what its writes needed.",
                                    *last->amplification),
                        "Stop whatever collapses huge pages during saves; see max_ptes_shared."});
  }
  if (state.save_no_progress_seconds >= 30) {
    findings.push_back({"hung_save", kCritical,
                        "The save has made no progress for " +
                            duration_text(*state.save_no_progress_seconds) + ".",
                        "Continue or kill the child, and check the disk."});
  }
  if (const auto overdue = save_overdue_seconds(poll); overdue > 300 && !state.running_save) {
    findings.push_back({"overdue_save", kWarning,
                        "A save fell due " + duration_text(*overdue) + " ago.",
                        "Read the server's log for why it does not save."});
  }
  if (poll.info.text("aof_last_write_status") == "err") {
    findings.push_back({"aof", kCritical, "The last write to the AOF failed.",
                        "Free space on the disk, or repair it."});
  }
}

void examine_memory(const TargetState& state, const Info& info, Findings& findings) {
  const std::optional<double> limit = info.number("maxmemory");
  if (limit == 0) {
    findings.push_back({"maxmemory", kNote, "Nothing limits its memory.",
                        "Set maxmemory, leaving room for a save."});
  } else if (const auto& cgroup = state.headroom.cgroup;
             cgroup && limit >= static_cast<double>(cgroup->limit_bytes)) {
    findings.push_back({"maxmemory", kWarning,
                        fmt::format("maxmemory is {}, but its cgroup allows {}.", size_text(*limit),
                                    bytes_text(cgroup->limit_bytes)),
                        "Lower maxmemory, or the kernel will kill the server before it evicts."});
  }
  const std::optional<double> evictable = evictable_ratio(info);
  if (memory_used_ratio(info) > 0.9 && evictable && *evictable < 0.1) {
    findings.push_back(
        {"evictable_keys", *evictable == 0 ? kCritical : kWarning,
         fmt::format("Memory is nearly full, and {} may evict {:.0f}% of the keys.",
                     plain_text(info.text("maxmemory_policy"), 32), *evictable * 100),
         "Give keys TTLs, choose an allkeys policy, or raise maxmemory."});
  }
  const auto keys = static_cast<double>(info.keys());
  if (const auto overdue = info.number("overdue_keys_estimate");
      overdue > std::max(1e4, keys / 10)) {
    findings.push_back({"expiry_backlog", kWarning,
                        fmt::format("About {:.0f} keys are held past their expiry time.", *overdue),
                        "Raise active-expire-effort."});
  }
}

}  // namespace

Findings examine_host(const Host& host, const std::vector<ProbeStatus>& probes) {
  Findings findings;
  if (host.thp.mode == "always") {
    findings.push_back({"thp_mode", kWarning,
                        "THP is always. For a process that does not opt out: " +
                            ThpVerdict::judge(host, {}, false).meaning,
                        ThpVerdict::judge(host, {}, false).fix});
  } else {
    findings.push_back({"thp_mode", kOk, "THP is " + host.thp.mode.value_or("absent") + "."});
  }
  if (host.overcommit_memory == 1) {
    findings.push_back({"overcommit", kOk, "vm.overcommit_memory is 1."});
  } else if (host.overcommit_memory) {
    findings.push_back({"overcommit", host.overcommit_memory == 2 ? kWarning : kNote,
                        fmt::format("vm.overcommit_memory is {}, so a large server's fork can be "
                                    "refused although the save would fit.",
                                    *host.overcommit_memory),
                        "sysctl vm.overcommit_memory=1"});
  }
  std::map<std::string, std::string> off_by_obstacle;
  for (const ProbeStatus& probe : probes) {
    if (probe.attached) continue;
    std::string& names = off_by_obstacle[probe.obstacle];
    names += (names.empty() ? "" : ", ") + probe.probe;
  }
  std::string off;
  for (const auto& [obstacle, names] : off_by_obstacle) {
    off += fmt::format("{}Off: {} ({}).", off.empty() ? "" : " ", names, obstacle);
  }
  if (!off.empty()) {
    findings.push_back({"probes", kWarning, off,
                        "The probes need CAP_BPF and CAP_PERFMON, and a kernel with BTF."});
  } else if (!probes.empty()) {
    findings.push_back({"probes", kOk, fmt::format("All {} are attached.", probes.size())});
  }
  return findings;
}

void examine_discovery(int servers_left_out, Findings& findings) {
  if (servers_left_out == 0) return;
  findings.push_back({"discovery", kWarning,
                      fmt::format("{} servers were found and cannot be watched.", servers_left_out),
                      "Give the agent CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and read its log."});
}

Findings examine_target(const TargetState& state, const KernelFigures& kernel,
                        int64_t now_unix_ms) {
  Findings findings;
  examine_availability(state, findings);
  // A Sentinel holds no data.
  if (!state.poll || state.poll->info.mode() != "sentinel") examine_headroom(state, findings);
  if (state.poll) {
    examine_saves(state, *state.poll, findings);
    examine_memory(state, state.poll->info, findings);
    examine_eviction(state, now_unix_ms, findings);
    examine_service(state, now_unix_ms, findings);
  }
  if (kernel.syncs && kernel.syncs->oldest_in_flight_ns > 5'000'000'000) {
    const double seconds = static_cast<double>(kernel.syncs->oldest_in_flight_ns) / 1e9;
    findings.push_back({"stuck_fsync", kCritical,
                        "A sync has not returned for " + duration_text(seconds) + ".",
                        "Check the disk, and what else is writing to it."});
  }
  examine_stalls(state, now_unix_ms, findings);
  return findings;
}

}  // namespace cowbell::agent
