#pragma once

// Brings resident memory back to what the data needs. When enough is wasted, the heap closes its
// sparsest chunks, and a pass over all keys moves whatever lives in them. It also returns to
// their entries the access stamps that a save kept out of them.

#include <string>
#include <vector>

#include "server/store/keyspace/keyspace.h"

namespace cowbell {

class Compactor {
 public:
  explicit Compactor(Keyspace& keyspace) : keyspace_(keyspace) {}

  // Starts a pass if one is worth it.
  void begin_tick(int64_t tick_us);
  // Moves a few hundred blocks. False if this tick has no more to do.
  bool step();
  void charge(int64_t spent_us) { budget_us_ -= spent_us; }

  uint64_t passes() const { return passes_; }

 private:
  size_t waste() const;
  void begin_pass();
  void finish_pass();

  Keyspace& keyspace_;
  int64_t budget_us_ = 0;
  bool writing_stamps_back_ = false;
  int database_ = 0;
  uint64_t cursor_ = 0;
  bool database_walked_ = false;
  std::vector<std::string> boxed_keys_;  // From the last segment, with parts yet to be walked.
  uint64_t boxed_cursor_ = 0;
  size_t waste_before_pass_ = 0;
  size_t stubborn_waste_ = 0;  // What the last pass failed to reduce.
  bool pass_just_ended_ = false;
  uint32_t generation_seen_ = 0;
  uint64_t passes_ = 0;
};

}  // namespace cowbell
