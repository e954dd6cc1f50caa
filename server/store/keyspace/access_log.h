#pragma once

// The look-ups of a fixed share of the keys, chosen by hash, until someone takes them. A key is
// either always in the share or never, which is what a forecast of misses needs.

#include <cstdint>
#include <vector>

namespace cowbell {

class AccessLog {
 public:
  struct LookUp {
    uint64_t hash;
    uint64_t reads_before;  // Hits and misses until then.
    int database;
    bool found;
  };

  // One key in 2^shift. The lowest bits of a hash serve as tags, so the shift is at most this.
  static constexpr unsigned kMostShift = 21;
  void cover_one_in(unsigned shift) { bound_ = uint64_t{1} << (32 - shift); }
  void cover_none() { bound_ = 0; }
  bool covers(uint64_t hash) const { return static_cast<uint32_t>(hash) < bound_; }

  // A command may look a key up several times in a row.
  void add(const LookUp& look_up) {
    constexpr size_t kMostLookUps = 1024;
    if (look_ups_.size() < kMostLookUps && (empty() || look_ups_.back().hash != look_up.hash)) {
      look_ups_.push_back(look_up);
    }
  }
  bool empty() const { return look_ups_.empty(); }
  const std::vector<LookUp>& look_ups() const { return look_ups_; }
  void clear() { look_ups_.clear(); }

 private:
  uint64_t bound_ = 0;
  std::vector<LookUp> look_ups_;
};

}  // namespace cowbell
