#pragma once

// The allocator for all stored data, built around fork.
//
// Blocks come from slabs of one size class. All bookkeeping lives apart from the blocks and is
// left out of the fork, so freeing writes nothing that a child shares, and the space is reused
// only once the child has given that chunk back, or has gone. Owners keep their side of the bargain
// by replacing a block that is_shared() with a new one instead of changing it. Writing to a shared
// block is still correct: it costs a copy-on-write fault and splits a huge page.
//
// Only the command thread may call it. A forked child may read blocks but must not call the heap.

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "common/function_ref.h"
#include "server/store/memory/address_space.h"
#include "server/store/memory/chunk_space.h"

namespace cowbell {

class Heap {
 public:
  // `capacity` is address space, not memory.
  explicit Heap(size_t capacity = default_heap_capacity());
  ~Heap();

  // Aligned to 8 bytes, and to 64 when `bytes` is a power of two of at least 64. Never null: the
  // process ends if the kernel has no more.
  void* allocate(size_t bytes, Zone zone = Zone::kValues);
  // Returns the bytes that it gave back.
  size_t free(void* block);
  size_t usable_size(const void* block) const;

  size_t used_bytes() const { return used_bytes_; }
  size_t peak_bytes() const { return peak_bytes_; }
  void reset_peak() { peak_bytes_ = used_bytes_; }
  size_t resident_bytes() const { return space_.resident_bytes(); }

  // Bracket the life of a forked child.
  void freeze();
  void thaw();
  // Any thread may say so. The space is then reused from the next command on, since one turn of
  // the event loop can write more than a memory limit has room for.
  void note_child_gone() { child_gone_ = true; }
  // Between commands: makes use of what the child has let go, which is all if it has gone.
  void thaw_if_child_gone() {
    if (!frozen()) return;
    if (child_gone_) return thaw();
    if (chunks_taken_back_ != space_.given_back().all().size()) take_chunks_back();
  }
  bool frozen() const { return space_.frozen(); }
  bool is_shared(const void* block) const {
    return space_.frozen() && space_.is_shared(offset_of(block) / kChunkBytes);
  }

  // A note is four bytes that are kept apart from a block, for an owner that would rather not write
  // to the block while it is shared. 0 is no note. It moves with its block, and goes with it.
  uint32_t note(const void* block) const { return noted_units_.empty() ? 0 : look_up_note(block); }
  void set_note(const void* block, uint32_t note);
  // Gives up the notes of one slab that no child shares. False once it has been through them all.
  bool hand_over_notes(FunctionRef<void(void* block, uint32_t note)> take);

  // Closes the sparsest chunks, for their blocks' owners to move out. Returns false if there is
  // too little to gain. A fork ends a compaction, unless that one began beside a child: saves that
  // follow each other without a pause would otherwise never let one finish.
  bool begin_compaction();
  void end_compaction();
  bool compacting() const { return compacting_; }
  bool should_move(const void* block) const;
  // Returns the block, or its copy elsewhere if it should move.
  void* move_if_needed(void* block);
  // The same, but it writes to the pointer only if the block moves, since a child may share it.
  template <typename Block>
  void relocate(Block*& block) {
    if (should_move(block)) block = static_cast<Block*>(move_if_needed(block));
  }

  ChunkSpace& space() { return space_; }

 private:
  struct Link {
    Link* previous;
    Link* next;

    void make_empty_list() { previous = next = this; }
    void unlink() const;
    void insert_after(Link& position);
    void take_all_from(Link& list);
  };
  struct Slab;
  // Slabs with free blocks, by zone and size class.
  using SlabLists = std::array<Link, 2 * kSizeClasses>;

  size_t offset_of(const void* block) const {
    return static_cast<const char*>(block) - space_.base();
  }
  Slab& slab_of(const void* block) const;
  uint64_t* bitmap_of(const Slab& slab) const;
  Slab* new_slab(size_t units, Zone zone);
  void* allocate_large(size_t bytes, Zone zone);
  void count_large(const Slab& slab, int sign);
  // As allocate() and free(), without counting the block as used.
  void* take_block(size_t bytes, Zone zone);
  void* take_block_anywhere(size_t bytes, Zone zone);
  size_t return_block(void* block);
  uint32_t look_up_note(const void* block) const;
  void drop_notes(Slab& slab);
  bool is_shared(const Slab& slab) const;
  bool is_in_closed_chunk(const Slab& slab) const;
  bool is_pinned(size_t chunk) const;
  bool close_sparse_chunks(Zone zone);
  bool close_sparse_shared_chunks();
  void reopen_parked_slabs();
  void take_chunks_back();

  ChunkSpace space_;
  Reservation slab_table_;
  Reservation bitmaps_;
  SlabLists open_;
  SlabLists parked_;                   // Shared with a child, or being emptied by compaction.
  std::vector<uint32_t> noted_units_;  // The first unit of each slab that was given notes.
  size_t next_noted_ = 0;
  size_t used_bytes_ = 0;
  size_t peak_bytes_ = 0;
  size_t chunks_taken_back_ = 0;
  bool compacting_ = false;
  bool compaction_survives_forks_ = false;
  std::atomic<bool> child_gone_ = false;
};

}  // namespace cowbell
