#pragma once

// From a key's hash to its place in a vector: open addressing, so that a look-up in a model that
// has left the processor's cache costs one miss, and a change allocates nothing.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace cowbell {

class PlaceIndex {
 public:
  std::optional<uint32_t> find(uint64_t hash) const {
    const Slot& slot = slots_[slot_of(tag_of(hash))];
    return slot.tag == 0 ? std::nullopt : std::optional(slot.place);
  }

  void set(uint64_t hash, uint32_t place) {
    if (2 * (size_ + 1) > slots_.size()) grow();
    Slot& slot = slots_[slot_of(tag_of(hash))];
    if (slot.tag == 0) ++size_;
    slot = {tag_of(hash), place};
  }

  // Requires that it is there. Later slots move up, so that no search stops short at the hole.
  void erase(uint64_t hash) {
    const size_t mask = slots_.size() - 1;
    size_t hole = slot_of(tag_of(hash));
    for (size_t next = (hole + 1) & mask; slots_[next].tag != 0; next = (next + 1) & mask) {
      if (((next - slots_[next].tag) & mask) < ((next - hole) & mask)) continue;
      slots_[hole] = slots_[next];
      hole = next;
    }
    slots_[hole] = {};
    --size_;
  }

 private:
  struct Slot {
    uint32_t tag = 0;  // 0 marks a vacant slot.
    uint32_t place = 0;
  };

  // Keys are sampled by the low half. Two that share the high half are taken for one.
  static uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash >> 32) | 1U << 31; }

  size_t slot_of(uint32_t tag) const {
    const size_t mask = slots_.size() - 1;
    size_t index = tag & mask;
    while (slots_[index].tag != 0 && slots_[index].tag != tag) index = (index + 1) & mask;
    return index;
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.tag != 0) slots_[slot_of(slot.tag)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  size_t size_ = 0;
};

}  // namespace cowbell
