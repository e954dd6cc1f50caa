#include "server/store/types/ranked_tree.h"

#include <algorithm>
#include <cstring>

namespace cowbell {

size_t RankedBytes::most_slots(unsigned level) const {
  constexpr size_t kNodeBytes = 1024;
  return std::max<size_t>(kNodeBytes / slot_bytes(level), 16);
}

// Returns the slot whose child has `rank`, which becomes a rank in that child.
size_t RankedBytes::descend(const Branch& parent, size_t& rank) const {
  const size_t last = parent.slots - 1;
  // Streams are mostly used at their end.
  if (const size_t before_last = parent.items - child(parent, last).items; rank >= before_last) {
    rank -= before_last;
    return last;
  }
  size_t slot = 0;
  for (; rank >= child(parent, slot).items; ++slot) rank -= child(parent, slot).items;
  return slot;
}

RankedBytes::Leaf RankedBytes::leaf_of(size_t rank) const {
  size_t within = rank;
  const Branch* branch = &root_;
  for (unsigned level = height_; level > 0; --level)
    branch = &child(*branch, descend(*branch, within));
  return {branch->node, rank - within, branch->slots};
}

// Replaces `removed` slots with room for `added`, and returns that room. The node is then cheap to
// write, even if nothing was removed or added.
char* RankedBytes::splice(HeapAccount& account, Branch& branch, unsigned level, size_t slot,
                          size_t removed, size_t added) {
  const size_t width = slot_bytes(level);
  const size_t slots = branch.slots - removed + added;
  char* const old = branch.node;
  char* node = old;
  if (slots == 0) {
    node = nullptr;
    --nodes_;
  } else if (old == nullptr) {
    node = static_cast<char*>(account.allocate(slots * width));
    ++nodes_;
  } else {
    if ((added != removed && size_class_of(slots * width) != size_class_of(branch.slots * width)) ||
        account.heap().is_shared(old)) {
      node = static_cast<char*>(account.allocate(slots * width));
      std::memcpy(node, old, slot * width);
    }
    if (node != old || added != removed) {
      std::memmove(node + (slot + added) * width, old + (slot + removed) * width,
                   (branch.slots - slot - removed) * width);
    }
  }
  if (old != nullptr && old != node) account.free(old);
  branch.node = node;
  branch.slots = slots;
  return node == nullptr ? nullptr : node + slot * width;
}

void RankedBytes::refresh_first(const Branch& parent, unsigned level, size_t slot) const {
  Branch& branch = child(parent, slot);
  const char* first = branch.node + (level == 1 ? 0 : sizeof(Branch));
  // A compaction passes through nodes that a child shares, and must not write to them for nothing.
  if (std::memcmp(&branch + 1, first, item_bytes_) != 0)
    std::memcpy(&branch + 1, first, item_bytes_);
}

void RankedBytes::split_child(HeapAccount& account, Branch& parent, unsigned level, size_t slot) {
  splice(account, parent, level, slot + 1, 0, 1);
  Branch& left = child(parent, slot);
  Branch& right = child(parent, slot + 1) = {};
  const size_t kept = left.slots / 2;
  const size_t moved = left.slots - kept;
  const size_t width = slot_bytes(level - 1);
  std::memcpy(splice(account, right, level - 1, 0, 0, moved), left.node + kept * width,
              moved * width);
  splice(account, left, level - 1, kept, moved, 0);
  for (size_t next = 0; next < moved; ++next)
    right.items += level == 1 ? 1 : child(right, next).items;
  left.items -= right.items;
  refresh_first(parent, level, slot + 1);
}

// Joins the child after `slot` to it, if that leaves room for a good many insertions.
void RankedBytes::merge_if_sparse(HeapAccount& account, Branch& parent, unsigned level,
                                  size_t slot) {
  if (slot + 1 >= parent.slots) return;
  Branch& left = child(parent, slot);
  Branch& right = child(parent, slot + 1);
  const size_t moved = right.slots;
  if (left.slots + moved > most_slots(level - 1) * 3 / 4) return;
  std::memcpy(splice(account, left, level - 1, left.slots, 0, moved), right.node,
              moved * slot_bytes(level - 1));
  left.items += right.items;
  splice(account, right, level - 1, 0, moved, 0);
  splice(account, parent, level, slot + 1, 1, 0);
}

void RankedBytes::insert_below(HeapAccount& account, Branch& branch, unsigned level, size_t rank,
                               const void* item) {
  if (level == 0) {
    std::memcpy(splice(account, branch, 0, rank, 0, 1), item, item_bytes_);
  } else {
    if (account.heap().frozen()) splice(account, branch, level, 0, 0, 0);
    const size_t slot = descend(branch, rank);
    insert_below(account, child(branch, slot), level - 1, rank, item);
    if (rank == 0) refresh_first(branch, level, slot);
    if (child(branch, slot).slots > most_slots(level - 1))
      split_child(account, branch, level, slot);
  }
  ++branch.items;
}

void RankedBytes::insert_bytes(HeapAccount& account, size_t rank, const void* item) {
  insert_below(account, root_, height_, rank, item);
  if (root_.slots <= most_slots(height_)) return;
  const Branch overfull = root_;
  root_ = {nullptr, overfull.items, 0};
  splice(account, root_, ++height_, 0, 0, 1);
  child(root_, 0) = overfull;
  refresh_first(root_, height_, 0);
  split_child(account, root_, height_, 0);
}

// Erases as many of them as one leaf has, and returns how many that was.
size_t RankedBytes::erase_below(HeapAccount& account, Branch& branch, unsigned level, size_t rank,
                                size_t count) {
  if (level == 0) {
    count = std::min<size_t>(count, branch.slots - rank);
    splice(account, branch, 0, rank, count, 0);
  } else {
    if (account.heap().frozen()) splice(account, branch, level, 0, 0, 0);
    const size_t slot = descend(branch, rank);
    count = erase_below(account, child(branch, slot), level - 1, rank, count);
    if (child(branch, slot).items == 0) {
      splice(account, branch, level, slot, 1, 0);
    } else {
      if (rank == 0) refresh_first(branch, level, slot);
      merge_if_sparse(account, branch, level, slot);
      if (slot > 0) merge_if_sparse(account, branch, level, slot - 1);
    }
  }
  branch.items -= count;
  return count;
}

void RankedBytes::erase(HeapAccount& account, size_t rank, size_t count) {
  while (count > 0) {
    count -= erase_below(account, root_, height_, rank, count);
    for (; height_ > 0 && root_.slots == 1; --height_) {
      const Branch only = child(root_, 0);
      splice(account, root_, height_, 0, 1, 0);
      root_ = only;
    }
  }
}

// Calls `prepare` for each node on the way to a rank, and `edit` with its leaf and its slot there.
void RankedBytes::edit_leaf(Branch& branch, unsigned level, size_t rank,
                            FunctionRef<void(Branch&, unsigned)> prepare,
                            FunctionRef<void(const Branch&, size_t)> edit) {
  prepare(branch, level);
  if (level == 0) return edit(branch, rank);
  const size_t slot = descend(branch, rank);
  edit_leaf(child(branch, slot), level - 1, rank, prepare, edit);
  refresh_first(branch, level, slot);
}

void RankedBytes::replace_bytes(HeapAccount& account, size_t rank, const void* item) {
  edit_leaf(
      root_, height_, rank,
      [&](Branch& branch, unsigned level) { splice(account, branch, level, 0, 0, 0); },
      [&](const Branch& leaf, size_t slot) {
        std::memcpy(leaf.node + slot * item_bytes_, item, item_bytes_);
      });
}

size_t RankedBytes::compact_bytes(Heap& heap, size_t rank, FunctionRef<void(void*)> move) {
  if (rank >= size()) return 0;
  edit_leaf(
      root_, height_, rank, [&](Branch& branch, unsigned) { heap.relocate(branch.node); },
      [&](const Branch& leaf, size_t slot) {
        for (; slot < leaf.slots; ++slot, ++rank) move(leaf.node + slot * item_bytes_);
      });
  return rank == size() ? 0 : rank;
}

void RankedBytes::free_below(HeapAccount& account, const Branch& branch, unsigned level) const {
  for (size_t slot = 0; level > 0 && slot < branch.slots; ++slot) {
    free_below(account, child(branch, slot), level - 1);
  }
  account.free(branch.node);
}

void RankedBytes::clear(HeapAccount& account) {
  if (!empty()) free_below(account, root_, height_);
  *this = RankedBytes(item_bytes_);
}

}  // namespace cowbell
