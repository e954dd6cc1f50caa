// Notes on blocks. A slab gets an array for them with its first note. The arrays come from the
// heap, so that their memory goes back to the kernel, but are not counted as used: a save must not
// cause evictions.

#include <algorithm>
#include <utility>

#include "server/store/memory/heap.h"
#include "server/store/memory/slab.h"

namespace cowbell {

uint32_t Heap::look_up_note(const void* block) const {
  const Slab& slab = slab_of(block);
  return slab.notes == nullptr ? 0 : slab.notes[slab.index_at(offset_of(block))];
}

void Heap::set_note(const void* block, uint32_t note) {
  Slab& slab = slab_of(block);
  if (slab.notes == nullptr) {
    if (note == 0) return;
    slab.notes = static_cast<uint32_t*>(take_block(slab.capacity * sizeof note, Zone::kTables));
    std::fill_n(slab.notes, slab.capacity, 0);
    noted_units_.push_back(slab.head);
  }
  slab.notes[slab.index_at(offset_of(block))] = note;
}

void Heap::drop_notes(Slab& slab) {
  if (slab.notes != nullptr) return_block(std::exchange(slab.notes, nullptr));
}

bool Heap::hand_over_notes(FunctionRef<void(void*, uint32_t)> take) {
  constexpr size_t kSlabsTried = 256;
  for (size_t tried = 0; tried < kSlabsTried; ++tried) {
    if (next_noted_ >= noted_units_.size()) {
      next_noted_ = 0;
      return false;
    }
    // The slab may have gone since. Whatever slab has the unit now will do.
    Slab& slab = slab_of(space_.base() + noted_units_[next_noted_] * kUnitBytes);
    if (slab.notes != nullptr && is_shared(slab)) {
      ++next_noted_;
      continue;
    }
    for (size_t index = 0; slab.notes != nullptr && index < slab.capacity; ++index) {
      if (slab.notes[index] == 0) continue;
      take(space_.base() + slab.offset() + index * slab.block_bytes, slab.notes[index]);
    }
    drop_notes(slab);
    noted_units_[next_noted_] = noted_units_.back();
    noted_units_.pop_back();
    break;
  }
  return true;
}

}  // namespace cowbell
