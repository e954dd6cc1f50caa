#include <algorithm>

#include "agent/outputs/metrics.h"
#include "agent/outputs/scrape.h"

namespace cowbell::agent {
namespace {

void export_cluster(const Info& cluster, Scrape& scrape) {
  // redis_exporter names a series after each field. The bound keeps a server from inventing many.
  constexpr int kMostFields = 64;
  int fields = 0;
  for (const auto& [field, text] : cluster.fields()) {
    if (!field.starts_with("cluster_") || field.size() > 64 ||
        field.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
      continue;
    }
    if (++fields > kMostFields) return;
    std::string name = "redis_" + field;
    std::replace(name.begin(), name.end(), '-', '_');
    if (field == "cluster_stats_messages_sent") name = "redis_cluster_messages_sent_total";
    if (field == "cluster_stats_messages_received") name = "redis_cluster_messages_received_total";
    scrape.gauge(
        name, "From CLUSTER INFO.", {},
        field == "cluster_state" ? std::optional<double>(text == "ok") : cluster.number(field));
  }
}

void export_sentinel(const ServerPoll& poll, Scrape& scrape) {
  for (const auto& [index, primary] : poll.info.numbered_rows("master")) {
    Labels labels{{"master_name", std::string(primary.text("name"))},
                  {"master_address", std::string(primary.text("address"))}};
    scrape.gauge("redis_sentinel_master_slaves", "The primary's known replicas.", labels,
                 primary.number("slaves"));
    scrape.gauge("redis_sentinel_master_sentinels", "The Sentinels known to watch it.", labels,
                 primary.number("sentinels"));
    labels.emplace_back("master_status", primary.text("status"));
    scrape.gauge("redis_sentinel_master_status", "Whether this Sentinel finds it well.", labels,
                 primary.text("status") == "ok");
  }
  for (const MonitoredPrimary& primary : poll.monitored) {
    const Labels labels{{"master_name", primary.name}, {"master_address", primary.address}};
    if (primary.ok_sentinels) {
      scrape.gauge("redis_sentinel_master_ok_sentinels",
                   "Its Sentinels that are not down, with this one.", labels,
                   *primary.ok_sentinels + 1);
    }
    scrape.gauge("redis_sentinel_master_ok_slaves", "Its replicas that are not down.", labels,
                 primary.ok_replicas);
    scrape.gauge("redis_sentinel_master_ckquorum_status", "Whether a failover could be agreed.",
                 {{"master_name", primary.name}, {"message", primary.quorum_reply}},
                 primary.has_quorum);
  }
}

}  // namespace

void export_topology_metrics(const ServerPoll& poll, Scrape& scrape) {
  export_cluster(poll.cluster, scrape);
  if (poll.info.mode() == "sentinel") export_sentinel(poll, scrape);
}

}  // namespace cowbell::agent
