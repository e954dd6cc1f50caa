#include "server/store/keyspace/compactor.h"

#include <algorithm>
#include <utility>

namespace cowbell {
namespace {

// Part-filled slabs and chunks come to about this much in any heap.
constexpr size_t kUnavoidableWaste = 3 * kChunkBytes;

}  // namespace

size_t Compactor::waste() const {
  return keyspace_.heap().resident_bytes() - keyspace_.heap().used_bytes();
}

void Compactor::begin_tick(int64_t tick_us) {
  budget_us_ = tick_us / 4;
  writing_stamps_back_ = true;
  Heap& heap = keyspace_.heap();
  if (heap.compacting() || keyspace_.lazy_free().pending_objects() != 0) return;
  if (heap.frozen()) {
    // Once for each child, and early: the holes that a save leaves are for the next one to mind.
    const uint32_t generation = heap.space().generation();
    if (std::exchange(generation_seen_, generation) != generation) begin_pass();
    return;
  }

  if (std::exchange(pass_just_ended_, false)) {
    stubborn_waste_ = waste() + kChunkBytes > waste_before_pass_ ? waste() : 0;
  }
  stubborn_waste_ = std::min(stubborn_waste_, waste());
  const size_t tolerated = std::max(heap.used_bytes() / 12, kUnavoidableWaste);
  if (waste() <= std::max(tolerated, stubborn_waste_ + tolerated / 2)) return;

  begin_pass();
}

void Compactor::begin_pass() {
  // What a pass beside a child fails to gain says nothing of what the next can.
  waste_before_pass_ = keyspace_.heap().frozen() ? SIZE_MAX : waste();
  database_ = 0;
  cursor_ = boxed_cursor_ = 0;
  database_walked_ = false;
  boxed_keys_.clear();
  pass_just_ended_ = !keyspace_.heap().begin_compaction();
}

bool Compactor::step() {
  if (budget_us_ <= 0) return false;
  // Stamps first, since the blocks that hold them cannot be moved. But after a lazy flush some are
  // those of entries that the background thread is reading.
  if (writing_stamps_back_ && keyspace_.lazy_free().pending_objects() == 0) {
    writing_stamps_back_ = keyspace_.stamps().write_some_back();
    if (writing_stamps_back_) return true;
  }
  if (!keyspace_.heap().compacting()) return false;
  Database& database = keyspace_.database(database_);
  if (!boxed_keys_.empty()) {
    const Entry* entry = database.table().find(boxed_keys_.back());
    Boxed* boxed = entry != nullptr ? entry->boxed() : nullptr;
    boxed_cursor_ = boxed != nullptr ? boxed->compact(boxed_cursor_) : 0;
    if (boxed_cursor_ == 0) boxed_keys_.pop_back();
  } else if (!database_walked_) {
    cursor_ = database.compact(cursor_,
                               [&](const Entry& entry) { boxed_keys_.emplace_back(entry.key()); });
    database_walked_ = cursor_ == 0;
  } else {
    database_walked_ = false;
    if (++database_ == keyspace_.database_count()) finish_pass();
  }
  return true;
}

void Compactor::finish_pass() {
  keyspace_.heap().end_compaction();
  pass_just_ended_ = true;
  ++passes_;
}

}  // namespace cowbell
