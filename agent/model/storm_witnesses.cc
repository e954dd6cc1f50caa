#include "agent/model/storm_witnesses.h"

#include <algorithm>
#include <array>

#include "agent/model/units.h"
#include "common/key_prefix.h"

namespace cowbell::agent {
namespace {

constexpr size_t kMostTracked = 512;
constexpr size_t kMostConnectionsApart = 64;
constexpr size_t kMostNamed = 5;
constexpr int64_t kLargeBufferBytes = 128 << 10;

// Forgets the lighter half of a map that has grown too large.
template <typename Map, typename Weigh>
void keep_heaviest(Map& map, Weigh weigh) {
  if (map.size() <= kMostTracked) return;
  std::vector<typename Map::iterator> entries;
  for (auto entry = map.begin(); entry != map.end(); ++entry) entries.push_back(entry);
  std::ranges::sort(entries, std::greater(), [&](auto entry) { return weigh(entry->second); });
  for (size_t index = kMostTracked / 2; index < entries.size(); ++index) map.erase(entries[index]);
}

std::vector<PrefixBytes> largest_prefixes(const std::map<std::string, double>& amounts,
                                          double least) {
  std::vector<PrefixBytes> prefixes;
  for (const auto& [prefix, bytes] : amounts) {
    if (bytes > 0 && bytes >= least) prefixes.push_back({prefix, int64_t(std::min(bytes, 0x1p62))});
  }
  std::ranges::sort(prefixes, std::greater(), &PrefixBytes::bytes);
  prefixes.resize(std::min(prefixes.size(), kMostNamed));
  return prefixes;
}

size_t hash_of_key(const std::string& key) { return std::hash<std::string>()(key); }

bool seems_to_write(const ClientSighting& client) {
  constexpr int64_t kMostIdleSeconds = 2;
  constexpr std::array<std::string_view, 4> kMayWrite{"exec", "eval", "evalsha", "fcall"};
  return client.idle_seconds <= kMostIdleSeconds &&
         (adds_data(client.command) || std::ranges::count(kMayWrite, client.command) != 0);
}

}  // namespace

bool adds_data(std::string_view command) {
  constexpr auto kOthers = std::to_array<std::string_view>(
      {"append", "copy", "getset", "hincrby", "hmset", "hset", "hsetex", "hsetnx", "incr", "incrby",
       "linsert", "lpush", "mset", "msetnx", "psetex", "restore", "rpush", "zincrby", "json.set"});
  return command.starts_with("set") || command.ends_with("add") || command.ends_with("store") ||
         std::ranges::count(kOthers, command) != 0;
}

StormWitnesses::StormWitnesses(const StormSamples& calm, int prefix_depth)
    : prefix_depth_(prefix_depth) {
  if (calm.keys) {
    census_before_ = census_of(*calm.keys);
    for (const SizedKey& key : *calm.keys) sizes_before_[hash_of_key(key.key)] = key.bytes;
  }
  if (!calm.clients) return;
  newest_client_ = 0;
  for (const ClientSighting& client : *calm.clients) {
    calm_clients_[client.id] = client;
    newest_client_ = std::max(newest_client_, client.id);
    if (client.sent_bytes) sent_bytes_[client.id] = *client.sent_bytes;
  }
}

StormWitnesses::Census StormWitnesses::census_of(const std::vector<SizedKey>& keys) const {
  Census census;
  std::vector<int64_t> sizes;
  for (const SizedKey& key : keys) {
    census.bytes_by_prefix[key_prefix(key.key, prefix_depth_)] +=
        double(key.bytes) * key.stands_for;
    sizes.push_back(key.bytes);
  }
  std::ranges::sort(sizes);
  if (!sizes.empty()) census.median_bytes = sizes[sizes.size() / 2];
  return census;
}

void StormWitnesses::add(const StormSamples& samples) {
  if (samples.flow) add_flow(*samples.flow);
  if (samples.keys) add_keys(*samples.keys);
  if (samples.clients) add_clients(*samples.clients);
  keep_heaviest(grown_, std::identity());
  keep_heaviest(evicted_, std::identity());
  keep_heaviest(growth_by_key_, [](const PrefixBytes& key) { return key.bytes; });
  keep_heaviest(suspects_, [](const Suspect& each) {
    return each.weight + double(each.client.buffer_bytes.value_or(0));
  });
}

// A pool's connections share a name, and are one client. So are those of a host that opens many.
StormWitnesses::Suspect& StormWitnesses::suspect(const std::string& address,
                                                 const std::string& name) {
  const std::string connection = plain_text(address, 64);
  const std::string host = connection.substr(0, connection.rfind(':')) + ":*";
  const bool apart =
      name.empty() && (suspects_.size() < kMostConnectionsApart || suspects_.contains(connection));
  const auto [found, is_new] = suspects_.try_emplace(apart ? connection : host + name);
  StormClient& client = found->second.client;
  client.address = is_new || client.address == connection ? connection : host;
  client.name = plain_text(name, 64);
  return found->second;
}

void StormWitnesses::add_flow(const FlowSamples& flow) {
  written_bytes_ = written_bytes_.value_or(0);
  for (const FlowSample& write : flow.writes) {
    const std::string prefix = key_prefix(write.key, prefix_depth_);
    const int64_t bytes = std::clamp<int64_t>(write.bytes, 0, int64_t{1} << 40);
    *written_bytes_ += bytes;
    grown_[prefix] += double(bytes);
    PrefixBytes& key = growth_by_key_[hash_of_key(write.key)];
    key = {prefix, key.bytes + bytes};
    if (key.bytes > largest_key_.bytes) largest_key_ = key;
    Suspect& writer = suspect(write.client_address, write.client_name);
    writer.weight += double(bytes);
    writer.client.written_bytes = writer.client.written_bytes.value_or(0) + bytes;
    writer.client.command = plain_text(write.command, 32);
  }
  for (const FlowSample& eviction : flow.evictions) {
    evicted_[key_prefix(eviction.key, prefix_depth_)] += double(eviction.bytes);
  }
}

void StormWitnesses::add_keys(const std::vector<SizedKey>& keys) {
  census_ = census_of(keys);
  for (const SizedKey& key : keys) {
    const auto before = sizes_before_.find(hash_of_key(key.key));
    const int64_t grown = key.bytes - (before == sizes_before_.end() ? 0 : before->second);
    if (grown > largest_key_.bytes) largest_key_ = {key_prefix(key.key, prefix_depth_), grown};
  }
}

void StormWitnesses::add_clients(const std::vector<ClientSighting>& clients) {
  int64_t output_bytes = 0;
  int64_t input_bytes = 0;
  std::map<int64_t, int64_t> sent_bytes;
  for (const ClientSighting& client : clients) {
    output_bytes += client.output_bytes;
    input_bytes += client.input_bytes;
    if (const int64_t held = client.output_bytes + client.input_bytes; held >= kLargeBufferBytes) {
      StormClient& holder = suspect(client.address, client.name).client;
      holder.buffer_bytes = std::max(holder.buffer_bytes.value_or(0), held);
      if (holder.command.empty()) holder.command = plain_text(client.command, 32);
    }
    if (client.sent_bytes) sent_bytes[client.id] = *client.sent_bytes;
    if (written_bytes_) continue;
    std::optional<int64_t> sent;
    if (client.sent_bytes && (sent_bytes_.contains(client.id) || client.id > newest_client_))
      sent = *client.sent_bytes - sent_bytes_[client.id];
    if (!seems_to_write(client) && sent.value_or(0) < kLargeBufferBytes) continue;
    Suspect& writer = suspect(client.address, client.name);
    writer.client.command = plain_text(client.command, 32);
    if (sent) writer.client.written_bytes = writer.client.written_bytes.value_or(0) + *sent;
    // Without bytes to go by, one that was writing in calm times too is the less likely culprit.
    const auto calm = calm_clients_.find(client.id);
    const bool usual = calm != calm_clients_.end() && seems_to_write(calm->second);
    writer.weight += sent ? double(*sent) : (usual ? 0.01 : 1);
  }
  sent_bytes_ = std::move(sent_bytes);
  if (!sent_bytes_.empty()) newest_client_ = sent_bytes_.rbegin()->first;
  peak_output_bytes_ = std::max(peak_output_bytes_, output_bytes);
  peak_input_bytes_ = std::max(peak_input_bytes_, input_bytes);
}

std::optional<double> StormWitnesses::typical_key_growth() const {
  if (!census_ || !census_before_ || census_before_->median_bytes == 0) return std::nullopt;
  return double(census_->median_bytes) / double(census_before_->median_bytes);
}

void StormWitnesses::describe(StormRecord& storm) const {
  const auto lost = double(storm.evicted_bytes);
  if (written_bytes_) {
    storm.grown_prefixes = largest_prefixes(grown_, lost / 100);
    storm.evicted_prefixes = largest_prefixes(evicted_, lost / 100);
  } else if (census_ && census_before_) {
    Amounts change = census_->bytes_by_prefix;
    double held = 0;
    for (const auto& [prefix, bytes] : census_before_->bytes_by_prefix) {
      change[prefix] -= bytes;
      held += bytes;
    }
    // A smaller change is within the error of a few hundred samples.
    const double least = std::max(held / 20, std::min(lost, held) / 10);
    if (storm.cause != StormCause::kHugeValue)
      storm.grown_prefixes = largest_prefixes(change, least);
    for (auto& [prefix, bytes] : change) bytes = -bytes;
    storm.evicted_prefixes = largest_prefixes(change, least);
    if (storm.cause == StormCause::kHugeValue && double(largest_key_.bytes) >= lost / 3)
      storm.grown_prefixes = {largest_key_};
  }

  const bool by_buffers = storm.cause == StormCause::kClientBuffers;
  std::vector<std::pair<double, const StormClient*>> ranked;
  for (const auto& [identity, each] : suspects_) {
    const double weight = by_buffers ? double(each.client.buffer_bytes.value_or(0)) : each.weight;
    if (weight > 0) ranked.emplace_back(weight, &each.client);
  }
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) { return each.first; });
  ranked.resize(std::min(ranked.size(), kMostNamed));
  for (const auto& [weight, client] : ranked) storm.clients.push_back(*client);
}

}  // namespace cowbell::agent
