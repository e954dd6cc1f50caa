#pragma once

// The heap's address space, handed out in runs of units, lowest address first.
//
// A chunk is resident from its first use until it is empty and released. While a child lives, the
// chunks that were resident at the fork are shared and give no more space, so everything new lands
// on pages that the child does not have. A chunk stops being shared when the child gives it back.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "server/store/memory/given_back_chunks.h"
#include "server/store/memory/reservation.h"
#include "server/store/memory/size_classes.h"

namespace cowbell {

// Zones never share a chunk. A save replaces nearly all of a table but few of the values, and kept
// apart, the table's old chunks come out empty and can be released whole.
enum class Zone : uint8_t { kValues, kTables };

class ChunkSpace {
 public:
  explicit ChunkSpace(size_t capacity);

  char* base() const { return memory_.start(); }
  size_t capacity() const { return memory_.size(); }
  size_t chunk_count() const { return chunk_count_; }
  size_t resident_bytes() const { return resident_chunks_ * kChunkBytes; }

  // Returns the first unit of the run, or nothing if no more space can be had.
  std::optional<size_t> take_units(size_t count, Zone zone);
  void return_units(size_t first, size_t count);
  // Gives the kernel up to `limit` empty chunks back. Returns whether more may remain.
  bool release_empty_chunks(size_t limit);

  // Called when no resident chunk has room for a small run.
  void on_shortage(std::function<void()> supply) { supply_ = std::move(supply); }
  // Withholds a chunk that is not resident, until it is put into use as an empty resident one.
  std::optional<size_t> set_aside();
  void put_into_use(size_t chunk);

  void freeze();
  void thaw();
  bool frozen() const { return frozen_; }
  uint32_t generation() const { return generation_; }
  bool is_shared(size_t chunk) const { return frozen_ && chunks_[chunk].born != generation_; }
  void stop_sharing(size_t chunk);
  GivenBackChunks& given_back() { return given_back_; }

  // The one query that other threads may make.
  bool is_resident(size_t chunk) const { return chunks_[chunk].resident; }

  // A closed chunk gives no more space, so that compaction can empty it.
  void close(size_t chunk) { chunks_[chunk].closed = true; }
  bool is_closed(size_t chunk) const { return chunks_[chunk].closed; }
  void reopen_all();

  // The bytes of the blocks that start in a chunk. The heap keeps this count.
  int32_t& live_bytes(size_t chunk) { return chunks_[chunk].live_bytes; }
  bool is_taken(size_t unit) const {
    return (chunks_[unit / kUnitsPerChunk].taken_units >> unit % kUnitsPerChunk & 1) != 0;
  }
  Zone zone(size_t chunk) const { return chunks_[chunk].zone; }

 private:
  struct Chunk {
    uint64_t taken_units;
    int32_t live_bytes;
    uint32_t born;  // The generation in which it became resident, or was given back.
    Zone zone;
    bool closed;
    bool set_aside;
    std::atomic<bool> resident;
  };

  uint64_t available_units(size_t chunk, Zone zone, bool resident_only) const;
  size_t find_run(size_t count, Zone zone, bool resident_only);
  void restart_searches_from(size_t chunk);
  bool extend_to(size_t chunk_count);
  void make_resident(Chunk& state);

  Reservation memory_;
  Reservation chunk_table_;
  Chunk* chunks_;
  GivenBackChunks given_back_;
  std::function<void()> supply_;
  size_t chunk_count_ = 0;
  size_t resident_chunks_ = 0;
  std::array<size_t, 2> first_open_chunk_{};  // By zone: nothing below it has space.
  size_t first_maybe_empty_ = 0;
  uint32_t generation_ = 0;
  bool frozen_ = false;
};

}  // namespace cowbell
