#include "server/store/memory/spare_chunks.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <set>

#include "tests/unit/support/manual_worker.h"

namespace cowbell {
namespace {

class Spares : public testing::Test {
 protected:
  static constexpr size_t kLarge = SpareChunks::kSmallestHeapBytes / kChunkBytes;

  size_t take_chunk() {
    return space_.take_units(kUnitsPerChunk, Zone::kValues).value_or(SIZE_MAX) / kUnitsPerChunk;
  }
  bool is_in_memory(size_t chunk) const {
    unsigned char state = 0;
    return mincore(space_.base() + chunk * kChunkBytes, 1, &state) == 0 && (state & 1) != 0;
  }

  ChunkSpace space_{size_t{1} << 30};
  ManualWorker worker_;
  SpareChunks spares_{space_, worker_};
};

TEST_F(Spares, AreKeptOnlyForALargeHeapAndUsedOnlyOnceReady) {
  for (size_t chunk = 0; chunk < kLarge; ++chunk) ASSERT_EQ(take_chunk(), chunk);
  EXPECT_EQ(worker_.waiting(), 0);

  EXPECT_EQ(take_chunk(), kLarge + SpareChunks::kWanted);
  EXPECT_FALSE(is_in_memory(kLarge));
  worker_.drain();
  space_.freeze();
  EXPECT_EQ(take_chunk(), kLarge);
  EXPECT_TRUE(is_in_memory(kLarge));
  EXPECT_FALSE(space_.is_shared(kLarge));
  EXPECT_EQ(worker_.waiting(), 1);
}

TEST_F(Spares, DoNotAddToTheCostOfASaveInWhichTheHeapBecomesLarge) {
  for (size_t chunk = 0; chunk < kLarge; ++chunk) take_chunk();
  space_.freeze();
  EXPECT_EQ(take_chunk(), kLarge);
  EXPECT_EQ(worker_.waiting(), 0);
  space_.thaw();
  take_chunk();
  EXPECT_EQ(worker_.waiting(), SpareChunks::kWanted);
}

TEST_F(Spares, AreNotSharedWithAChildAndLeaveNoHoleInItsHeap) {
  for (size_t chunk = 0; chunk <= kLarge; ++chunk) take_chunk();
  worker_.drain();
  ASSERT_TRUE(is_in_memory(kLarge));

  spares_.hide_from_fork();
  const auto exit_with_faults = [&] {
    const bool has_hole = msync(space_.base(), space_.chunk_count() * kChunkBytes, MS_ASYNC) != 0;
    _exit((has_hole ? 1 : 0) + (is_in_memory(kLarge) ? 2 : 0));
  };
  EXPECT_EXIT(exit_with_faults(), testing::ExitedWithCode(0), "");
  spares_.after_fork();
  EXPECT_EXIT(exit_with_faults(), testing::ExitedWithCode(2), "");
}

TEST_F(Spares, GoBackToTheKernelWithTheHeap) {
  std::set<size_t> taken;
  while (taken.size() <= kLarge) taken.insert(take_chunk());
  worker_.drain();
  for (const size_t chunk : taken) space_.return_units(chunk * kUnitsPerChunk, kUnitsPerChunk);
  space_.release_empty_chunks(SIZE_MAX);
  ASSERT_TRUE(is_in_memory(kLarge));

  spares_.tick();
  space_.release_empty_chunks(SIZE_MAX);
  EXPECT_FALSE(is_in_memory(kLarge));
  EXPECT_EQ(space_.resident_bytes(), 0);
}

}  // namespace
}  // namespace cowbell
