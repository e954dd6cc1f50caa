#pragma once

#include "common/random.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/encoding_limits.h"
#include "server/store/types/string_value.h"
#include "tests/unit/support/fake_clock.h"
#include "tests/unit/support/manual_worker.h"

namespace cowbell {

// A keyspace with everything that it needs, all seeded.
struct TestKeyspace {
  TestKeyspace() { keyspace.set_now_ms(clock.unix_ms()); }

  void advance_ms(int64_t milliseconds) {
    clock.advance_ms(milliseconds);
    keyspace.set_now_ms(clock.unix_ms());
  }
  Entry* set(std::string_view key, std::string_view value, int64_t expires_at = kNoExpiry) {
    return database.put(key, make_string(heap, value), expires_at);
  }

  FakeClock clock;
  Heap heap;
  Random random{1};
  EncodingLimits limits;
  KeyspaceSettings settings;
  ManualWorker worker;
  Keyspace keyspace{settings, {heap, random, limits, 2}, worker};
  Database& database = keyspace.database(0);
};

}  // namespace cowbell
