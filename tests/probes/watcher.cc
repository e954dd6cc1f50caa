// Usage: probe-watcher TIER [MAX_TARGETS [STALL_NS]]
//
// The agent's probes without the agent. Prints their statuses, then answers each line of standard
// input with a line of JSON: add, remove TARGET, watch TARGET PID, unwatch TARGET, read TARGET,
// events TARGET, losses.

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>

#include "agent/sources/kernel/probes.h"

namespace cowbell::agent {
namespace {

using nlohmann::json;

json describe(uint64_t number) { return number; }

json describe(const KernelHistogram& histogram) {
  return {{"count", histogram.count()}, {"ns", histogram.sum_ns}, {"buckets", histogram.buckets}};
}

template <typename T>
json describe(const std::optional<T>& figure) {
  return figure ? describe(*figure) : json();
}

json describe(const KernelFigures& figures) {
  json all{{"fork", describe(figures.fork_duration)},
           {"page_table_copy", describe(figures.page_table_copy)},
           {"cow_time", describe(figures.cow_fault_duration)},
           {"splits", describe(figures.thp_splits)}};
  if (figures.loop) all["turn_started_ns"] = figures.loop->turn_started_ns;
  if (figures.cow) {
    all["cow_faults"] = figures.cow->faults;
    all["cow_bytes"] = figures.cow->copied_bytes;
  }
  if (figures.thp_collapses) {
    all["collapses"] = figures.thp_collapses->collapses;
    all["collapse_bytes"] = figures.thp_collapses->copied_bytes_while_child;
  }
  if (figures.syncs) {
    for (size_t kind = 0; kind < kFileKindNames.size(); ++kind) {
      all["sync_" + std::string(kFileKindNames[kind])] = describe(figures.syncs->duration[kind]);
    }
    all["sync_in_flight_ns"] = figures.syncs->oldest_in_flight_ns;
  }
  return all;
}

json describe(const ForkEvent& fork) {
  return {{"type", "fork"},
          {"child", fork.child_pid},
          {"error", fork.error},
          {"on_command_thread", fork.on_command_thread},
          {"ns", fork.duration_ns},
          {"copy_ns", describe(fork.page_table_copy_ns)},
          {"reclaim_ns", describe(fork.reclaim_ns)},
          {"off_cpu_ns", describe(fork.off_cpu_ns)},
          {"page_table_bytes", fork.page_table_bytes},
          {"cow_faults", fork.totals.cow_faults}};
}

json describe(const ChildExitEvent& exit) {
  return {{"type", "exit"},
          {"child", exit.child_pid},
          {"status", exit.wait_status},
          {"ns", exit.lifetime_ns},
          {"cow_faults", exit.totals.cow_faults}};
}

json describe(const QuietTurnEvent& /*event*/) { return {{"type", "quiet_turn"}}; }

json describe(const StallEvent& stall) {
  const TurnAccount& spent = stall.account;
  json samples = json::array();
  for (const StackSample& sample : stall.samples) {
    samples.push_back({{"ns", sample.weight_ns},
                       {"blocked", sample.blocked},
                       {"file", sample.file_name},
                       {"kernel", sample.kernel_frames}});
  }
  return {{"type", "stall"},
          {"ns", stall.duration_ns},
          {"on_command_thread", stall.on_command_thread},
          {"running_ns", spent.running_ns},
          {"cpu_wait_ns", spent.cpu_wait_ns},
          {"blocked_ns", spent.blocked_ns},
          {"stopped_ns", spent.stopped_ns},
          {"stolen_ns", spent.stolen_ns},
          {"fork_ns", spent.fork_ns},
          {"cow_ns", spent.cow_fault_ns},
          {"sync_ns", spent.sync_ns},
          {"samples", samples}};
}

json answer(Probes& probes, const std::string& line) {
  std::string verb;
  TargetId target = 0;
  int pid = 0;
  std::istringstream(line) >> verb >> target >> pid;
  if (verb == "add") {
    const Result<TargetId> added = probes.add_target();
    return added ? json(*added) : json(added.error().message);
  }
  if (verb == "watch") {
    const Status watched = probes.watch(target, pid);
    return watched ? json() : json(watched.error().message);
  }
  if (verb == "unwatch") {
    probes.unwatch(target);
    return {};
  }
  if (verb == "remove") {
    probes.remove_target(target);
    return {};
  }
  if (verb == "read") return describe(probes.read(target));
  if (verb == "losses") {
    const ProbeLosses losses = probes.losses();
    return {{"lost_events", losses.lost_events},
            {"full_maps", losses.full_maps},
            {"lost_returns", losses.lost_returns},
            {"unseen_faults", losses.unseen_faults}};
  }
  json events = json::array();
  for (const KernelEvent& event : probes.take_events(target)) {
    events.push_back(std::visit([](const auto& detail) { return describe(detail); }, event.detail));
  }
  return events;
}

void serve(const std::vector<std::string>& arguments) {
  ProbeOptions options{parse_probe_tier(arguments.at(0)).value()};
  if (arguments.size() > 1) options.max_targets = std::stoul(arguments[1]);
  if (arguments.size() > 2) options.stall_ns = std::stoull(arguments[2]);
  const std::unique_ptr<Probes> probes = load_probes(options);

  json statuses;
  for (const ProbeStatus& status : probes->statuses()) {
    statuses[status.probe] = {{"mechanism", status.mechanism}, {"obstacle", status.obstacle}};
  }
  std::cout << statuses << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(*probes, line) << std::endl;
  }
}

}  // namespace
}  // namespace cowbell::agent

int main(int count, char** words) try {
  cowbell::agent::serve({words + 1, words + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
