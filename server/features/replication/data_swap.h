#pragma once

// Loads a snapshot beside the data and then puts it in the data's place, so that a bad one loses
// nothing. If memory runs short on the way, the old data is given up early.

#include <string>

#include "server/formats/rdb/loader.h"

namespace cowbell {

class ChangeFeed;
class Clock;
class Keyspace;
class Persistence;
struct ReplicationSettings;

class DataSwap {
 public:
  DataSwap(const Clock& clock, const std::string& kernel_root, const ReplicationSettings& settings,
           Keyspace& keyspace, ChangeFeed& changes, Persistence& persistence)
      : clock_(clock),
        kernel_root_(kernel_root),
        settings_(settings),
        keyspace_(keyspace),
        changes_(changes),
        persistence_(persistence) {}

  // `on_old_data_gone` is called once, at whichever moment that happens.
  Result<rdb::Loaded> replace(ByteSource& snapshot, uint64_t size,
                              FunctionRef<void()> on_old_data_gone);

 private:
  class Attempt;

  const Clock& clock_;
  const std::string& kernel_root_;
  const ReplicationSettings& settings_;
  Keyspace& keyspace_;
  ChangeFeed& changes_;
  Persistence& persistence_;
};

}  // namespace cowbell
