#pragma once

// Learns what a key is worth from how keys like it have fared.
//
// Keys are grouped by how often they were used and how long ago. For each group the model counts
// the uses that followed, and estimates from samples how long keys spent in it. The quotient is the
// group's rate of reuse. A key is worth the most hits per tick of memory that it can be expected to
// earn if it is kept for some further time: hit density, as in Beckmann, Chen and Cidon's LHD.

#include <array>
#include <bit>
#include <cstdint>

#include "server/store/keyspace/adaptive/history.h"

namespace cowbell {

class ReuseModel {
 public:
  // `age` is in ticks, here and below.
  static size_t group_of(uint32_t uses, uint32_t age) {
    return kClassOfUses[uses] * kAges + step_of(age);
  }

  ReuseModel() { learn(0); }

  void count_reuse(size_t group) { ++reuses_[group]; }
  // A sampled key, which stands for `keys` like it.
  void count_presence(size_t group, float keys) { sampled_[group] += keys; }
  // Takes in the samples since the last call, each of which stands for `ticks` of time.
  void learn(float ticks);
  void discard_fresh() {
    reuses_ = {};
    sampled_ = {};
  }

  float worth(size_t group) const { return worth_[group]; }

 private:
  static constexpr std::array<uint8_t, UseHistory::kMostUses + 1> kClassOfUses{
      0, 1, 2, 3, 4, 4, 5, 5, 5, 6, 6, 6, 6, 6, 7, 7,
      7, 7, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8};
  static constexpr size_t kClasses = kClassOfUses.back() + 1;
  // Ages step by one up to 8, and then four times to each doubling.
  static constexpr size_t kAges = 60;
  // A key that was used this lately goes last, so that what a client has just written can be read.
  static constexpr size_t kSparedAges = 2;
  template <typename Cell>
  using Table = std::array<Cell, kClasses * kAges>;

  struct Evidence {
    float reuses;
    float presence;  // In keys times ticks.

    bool is_surprised_by(const Evidence& fresh) const;
  };

  static size_t step_of(uint32_t age) {
    const int shift = std::bit_width(age | 4) - 3;
    return shift * 4 + (age >> shift);
  }
  static float ticks_in(size_t step) { return step < 8 ? 1 : float(1 << (step / 4 - 1)); }
  static float start_of(size_t step) {
    return float(step < 8 ? step : 4 + step % 4) * ticks_in(step);
  }

  float reuse_rate(size_t use_class, size_t step) const;
  void rank(size_t use_class);

  Table<uint32_t> reuses_{};  // These two are fresh: since it last learnt.
  Table<float> sampled_{};
  Table<Evidence> learnt_{};
  Table<float> worth_{};
};

}  // namespace cowbell
