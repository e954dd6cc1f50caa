#include "agent/outputs/metrics.h"

#include <cmath>

#include "agent/model/findings.h"
#include "agent/outputs/eviction_metrics.h"
#include "agent/outputs/scrape.h"
#include "agent/outputs/stall_metrics.h"
#include "common/version.h"

namespace cowbell::agent {
namespace {

void export_findings(const std::vector<Finding>& findings, Scrape& scrape) {
  for (const Finding& finding : findings) {
    if (finding.severity < Severity::kWarning) continue;
    scrape.gauge("cowbell_finding", "A finding of cowbell doctor.",
                 {{"check", finding.check}, {"severity", std::string(name_of(finding.severity))}},
                 1);
  }
}

void export_host(const Exposition& exposition, Scrape& scrape) {
  const Host host = Host::read(exposition.root);
  scrape.gauge("cowbell_agent_info", "The agent's version and kernel.",
               {{"version", version()}, {"kernel", host.kernel_release}}, 1);
  scrape.gauge("cowbell_agent_start_time_seconds", "When the agent started.", {},
               static_cast<double>(exposition.started_unix_ms) / 1e3);
  bool any_attached = false;
  for (const ProbeStatus& probe : exposition.probe_statuses()) {
    scrape.gauge("cowbell_probe_attached", "Whether a measurement is live, and how.",
                 {{"probe", probe.probe}, {"mechanism", probe.mechanism}}, probe.attached);
    any_attached |= probe.attached;
  }
  if (any_attached) export_probe_losses(exposition.probes->losses(), scrape);
  for (const char* mode : {"always", "madvise", "never"}) {
    if (!host.thp.mode) break;
    scrape.gauge("cowbell_thp_mode", "The host's THP mode.", {{"mode", mode}},
                 host.thp.mode == mode);
  }
  if (host.thp.defrag) {
    scrape.gauge("cowbell_thp_defrag", "The host's THP defrag setting.",
                 {{"mode", *host.thp.defrag}}, 1);
  }
  for (const auto& [size, mode] : host.thp.size_modes) {
    scrape.gauge("cowbell_thp_size_mode", "The THP mode of each page size.",
                 {{"size_bytes", std::to_string(size)}, {"mode", mode}}, 1);
  }
  scrape.gauge("cowbell_thp_max_ptes_shared", "Shared pages that khugepaged accepts in a range.",
               {}, host.thp.max_ptes_shared);
  scrape.gauge("cowbell_servers_left_out", "Servers that were found and cannot be watched.", {},
               exposition.servers_left_out());
  export_findings(exposition.host_findings(host), scrape);
}

void export_histogram(const char* name, const char* help, const Labels& labels,
                      const std::optional<KernelHistogram>& histogram, Scrape& scrape) {
  if (!histogram) return;
  Scrape::Buckets buckets;
  uint64_t count = 0;
  for (size_t i = 0; i < KernelHistogram::kBuckets; ++i) {
    count += histogram->buckets[i];
    buckets.emplace_back(static_cast<double>(KernelHistogram::upper_bound_ns(i)) / 1e9, count);
  }
  buckets.back().first = INFINITY;
  scrape.histogram(name, help, labels, buckets, static_cast<double>(histogram->sum_ns) / 1e9);
}

void export_kernel(const KernelFigures& kernel, Scrape& scrape) {
  export_histogram("cowbell_fork_duration_seconds", "Time that the server spent in fork.", {},
                   kernel.fork_duration, scrape);
  export_histogram("cowbell_fork_page_table_copy_seconds",
                   "The part of a fork spent copying the address space.", {},
                   kernel.page_table_copy, scrape);
  export_histogram("cowbell_cow_fault_duration_seconds", "Time in each fault that copied a page.",
                   {}, kernel.cow_fault_duration, scrape);
  if (kernel.cow) {
    scrape.counter("cowbell_cow_faults_total", "Write faults that copied a page.", {},
                   kernel.cow->faults);
    scrape.counter("cowbell_cow_copied_bytes_total", "Bytes that write faults copied.", {},
                   kernel.cow->copied_bytes);
  }
  scrape.counter("cowbell_thp_splits_total", "Huge mappings split by a write.", {},
                 kernel.thp_splits);
  if (kernel.thp_collapses) {
    scrape.counter("cowbell_thp_collapses_total", "Huge pages rebuilt.", {},
                   kernel.thp_collapses->collapses);
    scrape.counter("cowbell_thp_collapse_copied_bytes_total",
                   "Bytes that collapses copied while a child lived.", {},
                   kernel.thp_collapses->copied_bytes_while_child);
  }
  if (!kernel.syncs) return;
  for (size_t file = 0; file < kFileKindNames.size(); ++file) {
    export_histogram("cowbell_fsync_duration_seconds", "Time in each sync, children's included.",
                     {{"file", std::string(kFileKindNames[file])}}, kernel.syncs->duration[file],
                     scrape);
  }
  scrape.gauge("cowbell_fsync_in_flight_seconds", "Age of the oldest sync that has not returned.",
               {}, static_cast<double>(kernel.syncs->oldest_in_flight_ns) / 1e9);
}

void export_process(const TargetState& state, Scrape& scrape) {
  scrape.gauge("cowbell_target_process_found", "Whether the owner of the socket is known.", {},
               state.process != nullptr);
  if (!state.process) return;
  const ProcessStatus status = state.process->status().value_or(ProcessStatus());
  scrape.gauge("cowbell_page_table_bytes", "Size of the server's page tables.", {},
               status.page_table_bytes);
  scrape.gauge("cowbell_anonymous_memory_bytes", "Resident memory that a fork shares.", {},
               status.anonymous_bytes);
  const char* help = "Memory still to be had.";
  scrape.gauge("cowbell_memory_headroom_bytes", help, {{"scope", "host"}},
               state.headroom.host_bytes);
  if (state.headroom.cgroup) {
    scrape.gauge("cowbell_memory_headroom_bytes", help, {{"scope", "cgroup"}},
                 state.headroom.cgroup->headroom_bytes);
  }
  scrape.counter("cowbell_cpu_throttled_seconds_total", "Time for which the cgroup was throttled.",
                 {}, divided(state.throttled_us, 1e6));
  if (!state.thp) return;
  scrape.gauge("cowbell_thp_verdict", "What huge pages this process can get.",
               {{"verdict", std::string(state.thp->name())}}, 1);
  scrape.gauge("cowbell_thp_harmful", "Whether huge pages multiply copying during a save.", {},
               state.thp->harmful());
}

void export_saves(const TargetState& state, Scrape& scrape) {
  const std::optional<SaveRecord>& running = state.running_save;
  for (size_t kind = 0; kind < kSaveKindNames.size(); ++kind) {
    const std::string name(kSaveKindNames[kind]);
    for (size_t outcome = 0; outcome < size_t(SaveOutcome::kRunning); ++outcome) {
      scrape.counter("cowbell_saves_total", "Saves that have ended.",
                     {{"kind", name}, {"outcome", std::string(kSaveOutcomeNames[outcome])}},
                     state.totals.saves[kind][outcome]);
    }
    if (!state.poll) continue;
    scrape.gauge("cowbell_save_in_progress", "Whether such a child runs.", {{"kind", name}},
                 running && size_t(running->kind) == kind);
  }
  if (state.poll) {
    scrape.gauge("cowbell_save_running_seconds", "Age of the running child.", {},
                 running ? running->duration_seconds : 0);
    scrape.gauge("cowbell_save_no_progress_seconds", "How long the child has made no progress.", {},
                 state.save_no_progress_seconds);
  }
  scrape.gauge("cowbell_forecast_fork_seconds", "Expected fork time of the next save.", {},
               state.forecast.fork_seconds);
  scrape.gauge("cowbell_forecast_extra_memory_bytes", "Expected extra memory of the next save.", {},
               state.forecast.extra_memory_bytes);
  scrape.gauge("cowbell_forecast_fits", "Whether the next save should fit the headroom.", {},
               state.forecast.fits);
  const SaveRecord* last = state.saves->empty() ? nullptr : &state.saves->back();
  // While a save runs, it is the latest.
  const SaveRecord* latest = running && running->amplification ? &*running : last;
  if (latest != nullptr) {
    scrape.gauge("cowbell_thp_amplification_ratio",
                 "Bytes copied in the latest save over those that its faults needed.", {},
                 latest->amplification);
  }
  if (last == nullptr) return;
  scrape.gauge("cowbell_last_save_timestamp_seconds", "When the latest finished save began.", {},
               static_cast<double>(last->started_unix_ms) / 1e3);
  scrape.gauge("cowbell_last_save_duration_seconds", "How long it took.", {},
               last->duration_seconds);
  scrape.gauge("cowbell_last_save_fork_seconds", "Its fork.", {}, last->fork_seconds);
  scrape.gauge("cowbell_last_save_extra_memory_bytes", "Its peak extra memory.", {},
               last->extra_memory_bytes);
}

void export_target(const TargetState& state, const Exposition& exposition, Scrape& scrape) {
  for (const std::string_view name : kAvailabilityNames) {
    scrape.gauge("cowbell_target_state", "1 for the state that the server is in.",
                 {{"state", std::string(name)}}, name == name_of(state.availability));
  }
  // Rules on this series expect redis_exporter's patience.
  constexpr int64_t kPatienceUs = 15'000'000;
  const bool is_only_slow = state.availability == Availability::kStalled && state.poll &&
                            state.stalled_for_us < kPatienceUs;
  // Nobody has said that the agent should be able to read a server that it merely found.
  if (state.availability != Availability::kNoAccess || expects_access(state)) {
    scrape.gauge("redis_up", "Whether the server answers.", {},
                 state.availability <= Availability::kLoading || is_only_slow);
  }
  scrape.gauge("cowbell_target_origin", "How the agent came to watch the server.",
               {{"origin", std::string(name_of(state.origin))}}, 1);
  scrape.counter("cowbell_target_restarts_total", "Restarts that the agent has seen.", {},
                 state.totals.restarts);
  export_stalls(state, exposition.clock->unix_ms(), scrape);
  const KernelFigures kernel = exposition.kernel_figures(state);
  export_kernel(kernel, scrape);
  export_process(state, scrape);
  export_saves(state, scrape);
  export_eviction(state, scrape);
  export_findings(examine_target(state, kernel, exposition.clock->unix_ms()), scrape);
  if (!state.poll) return;
  export_server_metrics(state, *state.poll, scrape);
  export_redis_metrics(*state.poll, scrape);
  export_topology_metrics(*state.poll, scrape);
  scrape.gauge("cowbell_series_left_out", "Series past the limit, or that would repeat another.",
               {}, scrape.left_out());
}

}  // namespace

std::string metrics_text(const Exposition& exposition) {
  Scrape scrape;
  export_host(exposition, scrape);
  for (const auto& export_more : exposition.extra_metrics) export_more(scrape);
  for (const auto& target : exposition.targets()) {
    const std::shared_ptr<const TargetState> state = target->state();
    Labels labels{{"target", state->name}};
    labels.insert(labels.end(), state->labels.begin(), state->labels.end());
    scrape.begin_target(labels);
    export_target(*state, exposition, scrape);
  }
  return scrape.text();
}

std::string target_metrics_text(const Exposition& exposition, const TargetState& state) {
  Scrape scrape;
  scrape.begin_target(state.labels);
  export_target(state, exposition, scrape);
  return scrape.text();
}

}  // namespace cowbell::agent
