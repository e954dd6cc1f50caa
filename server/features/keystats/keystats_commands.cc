#include <algorithm>
#include <cmath>
#include <map>

#include "common/key_prefix.h"
#include "server/core/call.h"
#include "server/core/command_table.h"
#include "server/core/help.h"
#include "server/features/keystats/key_stats.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr size_t kKeysListed = 32;
// Any key at all may be drawn once or twice.
constexpr size_t kFewestSamplesOfHotKey = 3;

void reply_with_samples(Reply& reply, const SampleLog& log, uint64_t after,
                        FunctionRef<void(const KeySample&)> write) {
  const Reply::Deferred list = reply.defer();
  size_t count = 0;
  log.visit_after(after, [&](const KeySample& sample) {
    write(sample);
    ++count;
  });
  reply.finish(list, count);
}

void keystats_samples(Call& call, KeyStats& stats) {
  if (call.size() > 3) call.refuse_subcommand_syntax();
  const uint64_t after = call.size() == 3 ? to_non_negative(call[2]) : 0;
  Reply& reply = call.reply();
  reply.array(3);
  reply.integer(int64_t(stats.close_period()));
  reply_with_samples(reply, stats.writes(), after, [&](const KeySample& sample) {
    reply.array(5);
    reply.bulk(sample.key);
    reply.integer(int64_t(sample.weight));
    reply.bulk(sample.command);
    reply.bulk(sample.client_address);
    reply.bulk(sample.client_name);
  });
  reply_with_samples(reply, stats.evictions(), after, [&](const KeySample& sample) {
    reply.array(2);
    reply.bulk(sample.key);
    reply.integer(int64_t(sample.weight));
  });
}

void keystats_hot(Call& call, KeyStats& stats) {
  using Key = std::pair<int, std::string_view>;
  struct Seen {
    uint64_t uses = 0;
    size_t samples = 0;
  };
  std::map<Key, Seen> seen;
  stats.uses().visit_after(0, [&](const KeySample& sample) {
    Seen& key = seen[{sample.database, sample.key}];
    key.uses += sample.weight;
    ++key.samples;
  });
  std::erase_if(seen, [](const auto& key) { return key.second.samples < kFewestSamplesOfHotKey; });
  std::vector<std::pair<Key, Seen>> hottest(seen.begin(), seen.end());
  std::ranges::sort(hottest, std::greater(), [](const auto& key) { return key.second.uses; });
  hottest.resize(std::min(hottest.size(), kKeysListed));
  const double seconds = double(std::max<int64_t>(stats.uses_ms(), 1000)) / 1000;
  Reply& reply = call.reply();
  reply.array(hottest.size());
  for (const auto& [key, counted] : hottest) {
    reply.array(3);
    reply.bulk(key.second);
    reply.integer(key.first);
    reply.integer(std::llround(double(counted.uses) / seconds));
  }
}

void keystats_sizes(Call& call) {
  constexpr size_t kKeysPerCall = 1000;
  auto cursor = static_cast<uint64_t>(to_non_negative(call[2], "invalid cursor"));
  const auto depth = static_cast<int>(to_integer_in(call[3], 1, kDeepestKeyPrefix));
  struct Total {
    int64_t keys = 0;
    int64_t bytes = 0;
    int64_t keys_with_ttl = 0;
  };
  std::map<std::string, Total> totals;
  std::vector<const Entry*> entries;
  size_t steps = 0;
  do {
    cursor = call.database().table().scan(cursor, [&](void* item) {
      const auto* entry = static_cast<const Entry*>(item);
      Total& total = totals[key_prefix(entry->key(), depth)];
      ++total.keys;
      total.bytes += int64_t(entry->bytes());
      total.keys_with_ttl += entry->timed() ? 1 : 0;
      entries.push_back(entry);
    });
  } while (cursor != 0 && entries.size() < kKeysPerCall && ++steps < kKeysPerCall);
  const auto listed = entries.begin() + int64_t(std::min(entries.size(), kKeysListed));
  std::ranges::partial_sort(entries, listed, std::greater(), &Entry::bytes);
  entries.erase(listed, entries.end());

  Reply& reply = call.reply();
  reply.array(3);
  reply.bulk_integer(int64_t(cursor));
  reply.array(totals.size());
  for (const auto& [prefix, total] : totals) {
    reply.array(4);
    reply.bulk(prefix);
    reply.integer(total.keys);
    reply.integer(total.bytes);
    reply.integer(total.keys_with_ttl);
  }
  reply.array(entries.size());
  for (const Entry* entry : entries) {
    reply.array(2);
    reply.bulk(entry->key().substr(0, KeySample::kLongestText));
    reply.integer(int64_t(entry->bytes()));
  }
}

// They show key names whatever the user's key patterns, as SLOWLOG does, and so are as restricted.
constexpr uint32_t kKeyStatsFlags = kAdmin | kNoScript | kLoading | kStale;

// clang-format off
constexpr FeatureCommand<KeyStats&> kKeyStatsCommands[] = {
    {"keystats", nullptr, -2, 0, 0, {}, "Reports on how keys are used."},
    {"keystats|hot", keystats_hot, 2, kKeyStatsFlags, 0, {}, "Lists the keys used most in the last ten seconds."},
    {"keystats|samples", keystats_samples, -2, kKeyStatsFlags, 0, {}, "Lists samples of recent writes and evictions."},
    {"keystats|sizes", keystats_sizes, 4, kKeyStatsFlags, 0, {}, "Sums memory by prefix for the next keys of a scan."},
    help_row("keystats|help"),
};
// clang-format on

}  // namespace

void add_keystats_commands(CommandTable& table, KeyStats& stats) {
  table.add(kKeyStatsCommands, stats);
}

}  // namespace cowbell
