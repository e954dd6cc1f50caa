#pragma once

// A weighted sample of each of the last few seconds' writes, evictions or uses.
//
// A sample stands for all that happened since the one before it. When a second has too many,
// the lightest are merged and the step between samples grows, so memory and work are bounded at any
// rate, the weights still add up to the total, and nothing heavy is missed.

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "common/function_ref.h"

namespace cowbell {

class Random;

struct KeySample {
  static constexpr size_t kLongestText = 128;

  uint64_t weight = 0;  // Bytes, or for uses a count.
  int database = 0;
  std::string key;
  // For writes only.
  std::string_view command;
  std::string client_address;
  std::string client_name;
};

class SampleLog {
 public:
  static constexpr size_t kMostPerPeriod = 128;
  static constexpr size_t kMostPeriods = 12;

  SampleLog(Random& random, uint64_t first_step)
      : random_(random), first_step_(first_step), step_(first_step) {}

  // How much weight should pass before the next sample. It varies, so as to follow no rhythm.
  uint64_t next_step();
  void add(KeySample sample);
  // Gives the samples since the last call this number, which must rise.
  void close_period(uint64_t number);
  void forget_up_to(uint64_t number);
  void visit_after(uint64_t number, FunctionRef<void(const KeySample&)> visit) const;

 private:
  struct Period {
    uint64_t number;
    std::vector<KeySample> samples;
  };

  void halve(std::vector<KeySample>& samples);

  Random& random_;
  uint64_t first_step_;
  uint64_t step_;
  std::vector<KeySample> open_;
  uint64_t open_weight_ = 0;
  std::deque<Period> closed_;
};

}  // namespace cowbell
