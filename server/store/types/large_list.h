#pragma once

// The boxed form of a list: a row of chunks, each a run of listpack entries in a block of its own.
// Where a run starts and ends is kept in the row, so popping writes nothing to a chunk.

#include <span>

#include "server/store/types/list.h"

namespace cowbell {

// What `list-max-listpack-size` lets one chunk hold. An element that passes it lies by itself.
struct ChunkLimit {
  explicit ChunkLimit(const EncodingLimits& limits);

  bool allows(size_t some_bytes, size_t some_elements) const {
    return some_bytes <= bytes && some_elements <= elements;
  }

  size_t bytes;
  size_t elements;
};

struct ListChunk {
  char* block;
  size_t bytes;
  uint32_t front_room;
  uint32_t back_room;
  uint32_t size;

  char* begin() const { return block + front_room; }
  char* end() const { return begin() + bytes; }
  std::string_view entries() const { return {begin(), bytes}; }
  // Walks from the nearer end. An index of `size` gives end().
  const char* seek(size_t index) const;
};

class LargeList final : public Boxed {
 public:
  struct Place {
    size_t chunk;
    size_t index;  // In that chunk.
  };

  explicit LargeList(Heap& heap) : Boxed(heap) {}
  ~LargeList() override;

  size_t size() const { return size_; }
  std::span<const ListChunk> chunks() const { return {row_ + first_, chunk_count_}; }
  // Requires an index below size().
  Place locate(size_t index) const;

  // Adds a chunk at the tail. Requires at least one entry.
  void append_chunk(std::string_view entries, size_t size);
  void insert(ChunkLimit limit, size_t index, const Element& element);
  void erase(ChunkLimit limit, size_t index, size_t count);
  size_t erase_equal(ChunkLimit limit, const Needle& needle, ListEnd end, size_t most);

  std::string_view encoding_name() const override { return "quicklist"; }
  size_t free_effort() const override { return chunk_count_; }
  Boxed* clone() const override;
  uint64_t compact(uint64_t cursor) override;

 private:
  ListChunk& chunk_at(size_t position) { return row_[first_ + position]; }
  void move_row(size_t chunks);
  void unshare_row();
  ListChunk& insert_chunk(size_t position);
  void drop_chunks(size_t position, size_t count);
  void tidy(ChunkLimit limit, size_t first, size_t end);

  void refill(ListChunk& chunk, std::string_view entries, size_t front_room, size_t back_room);
  char* open_gap(ListChunk& chunk, size_t offset, size_t bytes, size_t most_bytes);
  void cut(ListChunk& chunk, size_t index, size_t count);

  ListChunk* row_ = nullptr;
  size_t capacity_ = 0;
  size_t first_ = 0;
  size_t chunk_count_ = 0;
  size_t size_ = 0;
};

// Appends to `kept` the entries that are left once up to `most` equal ones have gone, the nearest
// to `end` first. Returns how many went.
size_t copy_without_equal(std::string_view entries, const Needle& needle, ListEnd end, size_t most,
                          std::string& kept);

}  // namespace cowbell
