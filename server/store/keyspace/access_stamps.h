#pragma once

// Where a key's access stamp is kept. Its home is the entry, but writing there while a child shares
// the entry would copy a page for each key that is read. Until the page is the server's own again,
// the stamp is a note on the entry's block, at four bytes a key.
//
// So read and write stamps through this class. Only a forked child, which has no notes, reads the
// entry's own.

#include "server/store/keyspace/entry.h"

namespace cowbell {

class AccessStamps {
 public:
  explicit AccessStamps(Heap& heap) : heap_(heap) {}

  AccessStamp of(const Entry& entry) const {
    const uint32_t note = heap_.note(&entry);
    return note == 0 ? entry.access() : from_note(note);
  }

  void set(Entry& entry, AccessStamp stamp) const {
    if (heap_.is_shared(&entry)) return heap_.set_note(&entry, to_note(stamp));
    entry.set_access(stamp);
    if (heap_.note(&entry) != 0) heap_.set_note(&entry, 0);
  }

  // Moves a slab's worth of stamps home. False if no more can be moved for now.
  bool write_some_back() const {
    return heap_.hand_over_notes([](void* entry, uint32_t note) {
      static_cast<Entry*>(entry)->set_access(from_note(note));
    });
  }

 private:
  static constexpr uint32_t kFrequencyBit = 1U << 24;
  static constexpr uint32_t kPresentBit = 1U << 31;

  static uint32_t to_note(AccessStamp stamp) {
    return kPresentBit | (stamp.is_frequency ? kFrequencyBit : 0) | stamp.bits;
  }
  static AccessStamp from_note(uint32_t note) {
    return {note & (kFrequencyBit - 1), (note & kFrequencyBit) != 0};
  }

  Heap& heap_;
};

}  // namespace cowbell
