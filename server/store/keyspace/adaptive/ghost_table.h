#pragma once

// The histories of keys that were evicted lately, at four bytes each. A key is known by 11 bits of
// its hash, so about one in 500 that were never here is taken for one that was.

#include <array>
#include <optional>

#include "server/store/keyspace/adaptive/history.h"
#include "server/store/keyspace/adaptive/unshared_array.h"

namespace cowbell {

class GhostTable {
 public:
  static constexpr size_t kBytesPerKey = 4;

  size_t capacity() const { return sets_.size() * kWays; }
  size_t bytes() const { return sets_.bytes(); }
  // Forgets every key.
  void reset(size_t capacity) { sets_.reset((capacity + kWays - 1) / kWays); }

  // The rest require a capacity.
  void prefetch(uint64_t hash) const { __builtin_prefetch(&set_of(hash)); }

  // Takes the place of the key, among a few, that was used longest before `now`.
  void remember(uint64_t hash, UseHistory history, uint16_t now) {
    const auto age = [now](Ghost ghost) {
      return ghost.tag == 0 ? UINT32_MAX : static_cast<uint16_t>(now - ghost.tick);
    };
    Set& set = set_of(hash);
    *std::max_element(set.begin(), set.end(), [&](Ghost left, Ghost right) {
      return age(left) < age(right);
    }) = {history.tick, history.uses, tag_of(hash)};
  }

  std::optional<UseHistory> take(uint64_t hash) {
    for (Ghost& ghost : set_of(hash)) {
      if (ghost.tag != tag_of(hash)) continue;
      ghost.tag = 0;
      return ghost.history();
    }
    return std::nullopt;
  }

  // Visits the keys in the few places where `hash` could be, which are a fair sample of all.
  static constexpr size_t kWays = 4;
  template <typename Visitor>
  void visit_near(uint64_t hash, Visitor visit) const {
    for (const Ghost ghost : set_of(hash)) {
      if (ghost.tag != 0) visit(ghost.history());
    }
  }

 private:
  struct Ghost {
    uint16_t tick;
    uint16_t uses : 5;
    uint16_t tag : 11;  // 0 marks a vacant place.

    UseHistory history() const { return {tick, static_cast<uint8_t>(uses)}; }
  };
  static_assert(sizeof(Ghost) == kBytesPerKey);
  using Set = std::array<Ghost, kWays>;

  static uint16_t tag_of(uint64_t hash) { return std::max<uint16_t>(hash & 0x7ff, 1); }
  Set& set_of(uint64_t hash) const { return sets_[(hash >> 32) * sets_.size() >> 32]; }

  UnsharedArray<Set> sets_;
};

}  // namespace cowbell
