#include "server/store/memory/heap.h"

#include <gtest/gtest.h>

#include <cstring>

#include "common/random.h"
#include "server/store/memory/buffer.h"

namespace cowbell {
namespace {

struct Block {
  char* address;
  size_t size;
  char fill;
};

Block filled_block(Heap& heap, size_t size, char fill) {
  return {static_cast<char*>(std::memset(heap.allocate(size), fill, size)), size, fill};
}

bool is_intact(const Block& block) {
  return block.address[0] == block.fill &&
         std::memcmp(block.address, block.address + 1, block.size - 1) == 0;
}

TEST(SizeClasses, FitEverySizeWithinAnEighth) {
  for (size_t size = 1; size < 3 * kLargestSlabBlock; size += 1 + size / 500) {
    ASSERT_GE(rounded_size(size), size);
    ASSERT_LE(rounded_size(size), std::max(size + size / 8 + 7, kSmallestBlock));
  }
}

TEST(Heap, KeepsBlocksApartAndGivesEverythingBack) {
  Heap heap;
  Random random(1);
  std::vector<Block> blocks;
  size_t expected = 0;
  for (int step = 0; step < 30000; ++step) {
    if (step % 5000 == 1000) heap.freeze();
    if (step % 5000 == 3000) heap.thaw();
    if (step % 700 == 0) heap.space().release_empty_chunks(4);
    if (!blocks.empty() && random.below(100) < 45) {
      std::swap(blocks[random.below(blocks.size())], blocks.back());
      ASSERT_TRUE(is_intact(blocks.back()));
      expected -= heap.free(blocks.back().address);
      blocks.pop_back();
    } else {
      const size_t size = 1 + random.below(size_t{1} << random.below(step % 50 == 0 ? 24 : 14));
      blocks.push_back(filled_block(heap, size, static_cast<char>(step)));
      ASSERT_EQ(heap.usable_size(blocks.back().address), rounded_size(size));
      ASSERT_FALSE(heap.is_shared(blocks.back().address));
      expected += rounded_size(size);
    }
    ASSERT_EQ(heap.used_bytes(), expected);
  }
  for (const Block& block : blocks) {
    ASSERT_TRUE(is_intact(block));
    heap.free(block.address);
  }
  heap.space().release_empty_chunks(SIZE_MAX);
  EXPECT_EQ(heap.used_bytes(), 0);
  EXPECT_EQ(heap.resident_bytes(), 0);
}

TEST(Heap, ReusesSharedSpaceOnlyOnceTheChildHasGone) {
  Heap heap;
  const Block kept = filled_block(heap, 100, 'k');
  const Block freed = filled_block(heap, 100, 'f');
  heap.freeze();
  EXPECT_TRUE(heap.is_shared(kept.address));
  heap.free(freed.address);
  const Block fresh = filled_block(heap, 100, 'n');
  EXPECT_GE(fresh.address, heap.space().base() + kChunkBytes);
  heap.thaw();
  EXPECT_FALSE(heap.is_shared(kept.address));
  EXPECT_EQ(heap.allocate(100), freed.address);
}

TEST(Heap, CompactionEmptiesSparseChunks) {
  Heap heap;
  Random random(2);
  std::vector<Block> blocks;
  std::vector<Block> doomed;
  for (int i = 0; i < 100000; ++i) {
    (i % 5 == 0 ? blocks : doomed)
        .push_back(filled_block(heap, 1 + random.below(2000), 'a' + i % 26));
  }
  for (const Block& block : doomed) heap.free(block.address);
  ASSERT_GT(heap.resident_bytes(), 4 * heap.used_bytes());

  for (int pass = 0; pass < 3 && heap.begin_compaction(); ++pass) {
    for (Block& block : blocks)
      block.address = static_cast<char*>(heap.move_if_needed(block.address));
    heap.space().release_empty_chunks(SIZE_MAX);
    heap.end_compaction();
  }
  EXPECT_LT(heap.resident_bytes(), heap.used_bytes() * 12 / 10);
  for (const Block& block : blocks) ASSERT_TRUE(is_intact(block));
}

TEST(Buffer, IsAQueueOfBytesAtAnySize) {
  Random random(3);
  Buffer buffer;
  std::string model;
  for (int step = 0; step < 2000; ++step) {
    const std::string bytes(random.below(size_t{1} << random.below(19)), static_cast<char>(step));
    buffer.append(bytes);
    model += bytes;
    const size_t consumed = random.below(model.size() + 1);
    buffer.consume(consumed);
    model.erase(0, consumed);
    if (step % 7 == 0) buffer.trim();
    ASSERT_TRUE(buffer.view() == model);
  }
  buffer.clear();
  buffer.trim();
  EXPECT_EQ(buffer.capacity(), 0);
}

}  // namespace
}  // namespace cowbell
