#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "server/store/keyspace/evictor.h"
#include "tests/unit/support/test_keyspace.h"

namespace cowbell {

// A keyspace with room for about `keys` keys, used as an application that caches aside uses it.
struct TestCache : TestKeyspace {
  static constexpr int64_t kBytesPerKey = 240;

  TestCache(EvictionPolicy policy, int64_t keys) {
    settings.maxmemory_policy = policy;
    settings.maxmemory = keys * kBytesPerKey;
    advance_ms(0);
  }

  static std::string name(size_t number) { return "key:" + std::to_string(10'000'000 + number); }
  bool holds(size_t number) const { return database.table().find(name(number)) != nullptr; }
  void write(size_t number) {
    if (evictor.has_work()) evictor.make_room();
    set(name(number), value, expiry);
  }
  bool fetch(size_t number) {
    advance_ms(20);
    if (database.find(name(number)) != nullptr) return true;
    write(number);
    return false;
  }
  double miss_ratio(const std::vector<size_t>& requests) {
    const auto hits = std::ranges::count_if(requests, [&](size_t key) { return fetch(key); });
    return 1 - double(hits) / double(requests.size());
  }

  const std::string value = std::string(200, 'v');
  int64_t expiry = kNoExpiry;
  Evictor evictor{keyspace, clock};
};

// The chance of the key of rank r is about 1/r.
inline std::vector<size_t> skewed_requests(size_t count, size_t keys, size_t first_key = 0) {
  Random random(first_key + 7);
  std::vector<size_t> requests(count);
  for (size_t& key : requests) key = first_key + size_t(std::pow(keys, random.fraction()));
  return requests;
}

inline std::vector<size_t> looping_requests(size_t count, size_t keys) {
  std::vector<size_t> requests(count);
  for (size_t at = 0; at < count; ++at) requests[at] = at % keys;
  return requests;
}

}  // namespace cowbell
