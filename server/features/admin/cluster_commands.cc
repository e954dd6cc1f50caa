// CLUSTER. By default it fails as in a standalone Redis, which is how client libraries tell one.
// Under cluster-single-shard it describes a cluster whose one shard holds every slot.

#include <fmt/core.h>

#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/call.h"
#include "server/core/client.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/core/status.h"
#include "server/features/admin/commands.h"
#include "server/features/scripting/lua/sha1.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr int64_t kClusterSlots = 16384;

void require_cluster(const Call& call) {
  if (!call.settings().cluster.single_shard) refuse("This instance has cluster support disabled");
}

// CRC-16/XMODEM of the key, or of its hash tag: what lies between the first braces, if anything.
int64_t slot_of(std::string_view key) {
  const size_t open = key.find('{');
  const size_t close = key.find('}', open);
  if (close != key.npos && close > open + 1) key = key.substr(open + 1, close - open - 1);
  uint16_t crc = 0;
  for (const unsigned char byte : key) {
    crc ^= byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
  }
  return crc % kClusterSlots;
}

struct ClusterNode {
  // From the address, so that it outlasts a restart and a replica can name its primary.
  std::string id() const { return to_hex(sha1(fmt::format("{}:{}", ip, port))); }

  std::string ip;
  int64_t port;
  std::string hostname;
  bool is_myself;
};

// The primary comes first. A replica lists itself after it; a primary lists no replicas, so that
// clients send it every command.
std::vector<ClusterNode> nodes_of_shard(const Call& call) {
  require_cluster(call);
  const Settings& settings = call.settings();
  const ClusterSettings& cluster = settings.cluster;
  const int64_t plain_port = settings.network.port;
  ClusterNode myself{"127.0.0.1", plain_port != 0 ? plain_port : settings.tls.port,
                     cluster.announce_hostname, true};
  // By default it is at whatever address this client has reached it by.
  if (const ClientLink* link = call.client().link; link != nullptr && !link->facts().is_unix) {
    const std::string_view address = link->facts().local_address;
    const size_t colon = address.rfind(':');
    myself.ip = address.starts_with('[') ? address.substr(1, colon - 2) : address.substr(0, colon);
    myself.port = parse_int64(address.substr(colon + 1)).value_or(myself.port);
  }
  if (!cluster.announce_ip.empty()) myself.ip = cluster.announce_ip;
  const bool by_tls = myself.port == settings.tls.port && cluster.announce_tls_port != 0;
  if (by_tls || cluster.announce_port != 0)
    myself.port = by_tls ? cluster.announce_tls_port : cluster.announce_port;
  if (!call.on_replica()) return {myself};
  const PrimaryAddress& primary = settings.replication.replicaof;
  return {{primary.host, primary.port, "", false}, myself};
}

void reply_endpoint(Call& call, const ClusterNode& node) {
  const EndpointType type = call.settings().cluster.preferred_endpoint_type;
  if (type == EndpointType::kUnknown && node.is_myself) return call.reply().null();
  call.reply().bulk(type == EndpointType::kHostname && !node.hostname.empty() ? node.hostname
                                                                              : node.ip);
}

void cluster_slots(Call& call) {
  const std::vector<ClusterNode> nodes = nodes_of_shard(call);
  Reply& reply = call.reply();
  reply.array(1);
  reply.array(2 + nodes.size());
  reply.integer(0);
  reply.integer(kClusterSlots - 1);
  for (const ClusterNode& node : nodes) {
    reply.array(4);
    reply_endpoint(call, node);
    reply.integer(node.port);
    reply.bulk(node.id());
    reply.map(node.hostname.empty() ? 0 : 1);
    if (node.hostname.empty()) continue;
    reply.bulk("hostname");
    reply.bulk(node.hostname);
  }
}

void cluster_shards(Call& call, const StreamStatus& stream) {
  const std::vector<ClusterNode> nodes = nodes_of_shard(call);
  Reply& reply = call.reply();
  const auto field = [&](std::string_view name, std::string_view value) {
    reply.bulk(name);
    reply.bulk(value);
  };
  reply.array(1);
  reply.map(2);
  reply.bulk("slots");
  reply.array(2);
  reply.integer(0);
  reply.integer(kClusterSlots - 1);
  reply.bulk("nodes");
  reply.array(nodes.size());
  for (const ClusterNode& node : nodes) {
    reply.map(node.hostname.empty() ? 7 : 8);
    field("id", node.id());
    const Settings& settings = call.settings();
    const bool by_tls =
        node.port == settings.tls.port || node.port == settings.cluster.announce_tls_port;
    reply.bulk(by_tls ? "tls-port" : "port");
    reply.integer(node.port);
    field("ip", node.ip);
    reply.bulk("endpoint");
    reply_endpoint(call, node);
    if (!node.hostname.empty()) field("hostname", node.hostname);
    field("role", &node == nodes.data() ? "master" : "replica");
    reply.bulk("replication-offset");
    reply.integer(stream.offset);
    field("health", "online");
  }
}

std::string node_line(const ClusterNode& node, const ClusterNode& primary) {
  const bool leads = &node == &primary;
  return fmt::format("{} {}:{}@0{}{} {}{} {} 0 0 1 connected{}", node.id(), node.ip, node.port,
                     node.hostname.empty() ? "" : ",", node.hostname,
                     node.is_myself ? "myself," : "", leads ? "master" : "slave",
                     leads ? "-" : primary.id(), leads ? " 0-16383" : "");
}

void cluster_nodes(Call& call) {
  const std::vector<ClusterNode> nodes = nodes_of_shard(call);
  std::string lines;
  for (const ClusterNode& node : nodes) lines += node_line(node, nodes[0]) + "\n";
  call.reply().verbatim(lines);
}

void cluster_replicas(Call& call) {
  const std::vector<ClusterNode> nodes = nodes_of_shard(call);
  if (call[2] != nodes[0].id()) {
    refuse(call[2] == nodes.back().id() ? "The specified node is not a master"
                                        : fmt::format("Unknown node {}", call[2]));
  }
  call.reply().array(nodes.size() - 1);
  if (nodes.size() > 1) call.reply().bulk(node_line(nodes[1], nodes[0]));
}

void cluster_info(Call& call) {
  call.reply().verbatim(
      fmt::format("cluster_state:ok\r\ncluster_slots_assigned:{0}\r\ncluster_slots_ok:{0}\r\n"
                  "cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:{1}\r\n"
                  "cluster_size:1\r\ncluster_current_epoch:1\r\ncluster_my_epoch:1\r\n"
                  "cluster_stats_messages_sent:0\r\ncluster_stats_messages_received:0\r\n",
                  kClusterSlots, nodes_of_shard(call).size()));
}

void cluster_myid(Call& call) { call.reply().bulk(nodes_of_shard(call).back().id()); }
void cluster_myshardid(Call& call) { call.reply().bulk(nodes_of_shard(call).front().id()); }

void cluster_links(Call& call) {
  require_cluster(call);
  call.reply().array(0);
}

void cluster_keyslot(Call& call) {
  require_cluster(call);
  call.reply().integer(slot_of(call[2]));
}

// No index by slot is kept, so like KEYS this goes through them all.
void cluster_keys_in_slot(Call& call) {
  require_cluster(call);
  const bool lists = call.size() == 4;
  const int64_t slot = to_integer(call[2]);
  const int64_t most = lists ? to_integer(call[3]) : INT64_MAX;
  if (slot < 0 || slot >= kClusterSlots || most < 0)
    refuse(lists ? "Invalid slot or number of keys" : "Invalid slot");
  Reply& reply = call.reply();
  const Reply::Deferred start = reply.defer();
  int64_t count = 0;
  call.database().table().for_each([&](const void* item) {
    const std::string_view key = static_cast<const Entry*>(item)->key();
    if (count == most || slot_of(key) != slot) return;
    if (lists) reply.bulk(key);
    ++count;
  });
  lists ? reply.finish(start, count) : reply.integer(count);
}

void cluster_help(Call& call) {
  require_cluster(call);
  reply_with_help(call);
}

void cluster_asking(Call& call) {
  require_cluster(call);
  call.reply().ok();
}

// Valkey's clients also use these outside a cluster, once they follow redirects.
void cluster_choose_reads(Call& call) {
  if (!call.client().follows_redirects) require_cluster(call);
  call.client().reads_replicas = call.name() == "readonly";
  call.reply().ok();
}

void cluster_change(Call& call) {
  require_cluster(call);
  refuse("This server holds every slot by itself, and that cannot be changed");
}

using ClusterRow = FeatureCommand<const StreamStatus&>;

constexpr ClusterRow refused_row(std::string_view name, int arity,
                                 uint32_t flags = kAdmin | kStale | kNoAsyncLoading) {
  return {name, cluster_change, arity, flags, 0, {}, "Fails: there are no other shards."};
}

}  // namespace

void add_cluster_commands(CommandTable& table, const StreamStatus& stream) {
  constexpr uint32_t kAnyTime = kLoading | kStale;
  // clang-format off
  static constexpr ClusterRow kCommands[] = {
    {"cluster", nullptr, -2, 0, 0, {}, "Describes a cluster of one shard, under cluster-single-shard."},
    {"cluster|countkeysinslot", cluster_keys_in_slot, 3, kStale, 0, {}, "Counts the keys in a slot."},
    {"cluster|getkeysinslot", cluster_keys_in_slot, 4, kStale, 0, {}, "Lists the keys in a slot."},
    {"cluster|help", cluster_help, 2, kAnyTime, 0, {}, "Lists the subcommands."},
    {"cluster|info", cluster_info, 2, kAnyTime, 0, {}, "Gives the cluster's state."},
    {"cluster|keyslot", cluster_keyslot, 3, kAnyTime, 0, {}, "Gives a key's slot."},
    {"cluster|links", cluster_links, 2, kAnyTime, 0, {}, "Gives an empty list."},
    {"cluster|myid", cluster_myid, 2, kAnyTime, 0, {}, "Gives the node's id."},
    {"cluster|myshardid", cluster_myshardid, 2, kAnyTime, 0, {}, "Gives the shard's id."},
    {"cluster|nodes", cluster_nodes, 2, kAnyTime, 0, {}, "Describes the nodes, a line each."},
    {"cluster|replicas", cluster_replicas, 3, kAdmin | kAnyTime, 0, {}, "Describes a node's replicas."},
    {"cluster|shards", cluster_shards, 2, kAnyTime, 0, {}, "Describes the shard and its nodes."},
    {"cluster|slaves", cluster_replicas, 3, kAdmin | kAnyTime, 0, {}, "Describes a node's replicas."},
    {"cluster|slots", cluster_slots, 2, kAnyTime, 0, {}, "Says which nodes hold the slots."},
    refused_row("cluster|addslots", -3),
    refused_row("cluster|addslotsrange", -4),
    refused_row("cluster|bumpepoch", 2),
    refused_row("cluster|count-failure-reports", 3, kAdmin | kAnyTime),
    refused_row("cluster|delslots", -3),
    refused_row("cluster|delslotsrange", -4),
    refused_row("cluster|failover", -2),
    refused_row("cluster|flushslots", 2),
    refused_row("cluster|forget", 3),
    refused_row("cluster|meet", -4),
    refused_row("cluster|replicate", 3),
    refused_row("cluster|reset", -2, kAdmin | kNoScript | kStale),
    refused_row("cluster|saveconfig", 2),
    refused_row("cluster|set-config-epoch", 3),
    refused_row("cluster|setslot", -4),
    {"asking", cluster_asking, 1, kFast, kAclConnection, {}, "Does nothing, since no slot ever moves."},
    {"readonly", cluster_choose_reads, 1, kAnyTime | kFast, kAclConnection, {}, "Has a replica serve reads instead of redirecting them."},
    {"readwrite", cluster_choose_reads, 1, kAnyTime | kFast, kAclConnection, {}, "Undoes READONLY."},
  };
  // clang-format on
  table.add(kCommands, stream);
}

}  // namespace cowbell
