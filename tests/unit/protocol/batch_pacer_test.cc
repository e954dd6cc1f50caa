#include "server/net/batch_pacer.h"

#include <gtest/gtest.h>

#include <vector>

namespace cowbell {
namespace {

// After 20 ms in which `clients` take turns to send one request every `gap_us`.
bool waits_after_load(size_t clients, int64_t gap_us, size_t batch, int64_t then_idle_us = 0) {
  BatchPacer pacer;
  std::vector<uint64_t> windows(clients);
  int64_t now_us = 0;
  for (size_t turn = 0; now_us < 20'000; now_us += gap_us, ++turn) {
    pacer.note_read(windows[turn % clients]);
    pacer.should_wait(1, now_us);
  }
  return pacer.should_wait(batch, now_us + then_idle_us);
}

TEST(BatchPacer, OnlyABusyCrowdWaitsAndOnlyForASmallBatch) {
  EXPECT_TRUE(waits_after_load(200, 13, 2));
  EXPECT_FALSE(waits_after_load(200, 13, 50));
  EXPECT_FALSE(waits_after_load(8, 13, 2));
  EXPECT_FALSE(waits_after_load(200, 60, 2));
  EXPECT_FALSE(waits_after_load(200, 13, 2, 100'000));
}

}  // namespace
}  // namespace cowbell
