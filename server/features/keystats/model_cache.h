#pragma once

// A miniature of the cache: the hashes and sizes of some keys, under the server's own policy.

#include <vector>

#include "common/random.h"
#include "server/features/keystats/place_index.h"
#include "server/store/keyspace/access_tracker.h"

namespace cowbell {

class ModelCache {
 public:
  struct Key {
    uint64_t hash = 0;
    int64_t expiry = kNoExpiry;
    uint32_t bytes = 0;
    uint32_t table = 0;  // Tells apart the tables that keys are in, which a flush replaces.
  };

  ModelCache(const int64_t& now_ms, uint64_t seed);

  // Takes the policy from `real`.
  void configure(const KeyspaceSettings& real, int64_t capacity_bytes);
  size_t size() const { return items_.size(); }

  // Returns whether it is a hit. After a hit here that the server missed, the application will
  // write the key again. It would not have for this cache, so that write is not a use.
  bool read(uint64_t hash, bool server_hit);
  // Returns how many keys it evicted.
  int write(const Key& key);
  void erase(uint64_t hash);
  void erase_if(FunctionRef<bool(const Key&)> condition);

 private:
  struct Item {
    Key key;
    AccessStamp stamp;
    bool awaits_refill = false;
  };

  Item* find(uint64_t hash);
  bool is_evictable(const Item& item) const;
  void count(const Item& item, int sign);
  int make_room();
  void draw(size_t count, FunctionRef<void(const Item&)> visit);
  const Item* idlest();
  const Item* least_worth();

  const int64_t& now_ms_;
  KeyspaceSettings settings_;
  Random random_;
  AccessTracker tracker_;
  std::vector<Item> items_;
  PlaceIndex places_;
  int64_t bytes_ = 0;
  int64_t timed_ = 0;
};

}  // namespace cowbell
