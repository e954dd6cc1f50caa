#pragma once

// The heap's record of a run of units. Only the heap's own files include this.

#include "server/store/memory/heap.h"

namespace cowbell {

// There is one for each unit. Only a slab's first unit uses more than `head`.
struct Heap::Slab : Link {
  uint32_t* notes;  // Null, or one for each block.
  uint32_t head;
  uint32_t units;
  uint32_t block_bytes;  // 0 for a large block, which has its units to itself.
  uint32_t reciprocal;   // Of block_bytes, scaled by 2^32: it spares index_at() a division.
  uint16_t capacity;
  uint16_t used;
  uint8_t list;
  uint8_t first_free_word;

  size_t offset() const { return head * kUnitBytes; }
  size_t bytes() const { return units * kUnitBytes; }
  size_t first_chunk() const { return head / kUnitsPerChunk; }
  size_t last_chunk() const { return (head + units - 1) / kUnitsPerChunk; }
  size_t block_size() const { return block_bytes != 0 ? block_bytes : bytes(); }
  size_t index_at(size_t heap_offset) const { return (heap_offset - offset()) * reciprocal >> 32; }
};

inline Heap::Slab& Heap::slab_of(const void* block) const {
  auto* slabs = reinterpret_cast<Slab*>(slab_table_.start());
  return slabs[slabs[offset_of(block) / kUnitBytes].head];
}

}  // namespace cowbell
