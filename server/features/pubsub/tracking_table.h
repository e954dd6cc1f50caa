#pragma once

// Which clients have read which keys. It lives in pages of its own, so that they go back to the
// kernel when it empties: the C library would keep a million small blocks' pages for ever.

#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/function_ref.h"

namespace cowbell {

class TrackingTable {
 public:
  // Clients are named by id, because their entries stay here after they have gone.
  using Visitor = FunctionRef<void(std::string_view key, std::span<const uint64_t> readers)>;

  TrackingTable() { clear(); }

  size_t keys() const { return readers_->size(); }
  size_t items() const { return items_; }

  void add(std::string_view key, uint64_t reader);
  // Each shows a key to `visit`, and forgets it. The second goes round the table in order, so that
  // no key is always the one to be dropped, and requires that there is one.
  void take(std::string_view key, Visitor visit);
  void take_any(Visitor visit);
  void clear();

 private:
  using Readers = std::pmr::map<std::pmr::string, std::pmr::vector<uint64_t>, std::less<>>;

  void erase(Readers::iterator key, Visitor visit);

  std::unique_ptr<std::pmr::unsynchronized_pool_resource> pool_;
  Readers* readers_ = nullptr;  // In the pool, and dropped with it rather than node by node.
  size_t items_ = 0;
  size_t most_keys_ = 0;  // That this pool has held.
  std::string last_taken_;
};

}  // namespace cowbell
