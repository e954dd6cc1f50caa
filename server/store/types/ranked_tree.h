#pragma once

// A sequence with logarithmic search, insertion and erasure by rank: the order of a sorted set, and
// every index of a stream.
//
// It is a B+ tree whose nodes are bare arrays, each no larger than its contents need. A leaf holds
// items. An inner node holds a branch for each child, followed by a copy of the child's first item
// to search by. Nothing points up or sideways, so a change writes only to one path, and the nodes
// of that path that a child process shares are copied first.
//
// The tree is itself a plain value that may be copied as bytes, and so may be an item of another.
// Only clear() frees its nodes.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "common/function_ref.h"
#include "server/store/memory/heap_account.h"
#include "server/store/types/element.h"

namespace cowbell {

// What does not depend on the type of the items.
class RankedBytes {
 public:
  size_t size() const { return root_.items; }
  bool empty() const { return size() == 0; }
  size_t node_count() const { return nodes_; }
  // Requires that they all exist.
  void erase(HeapAccount& account, size_t rank, size_t count = 1);
  void clear(HeapAccount& account);

 protected:
  struct Branch {
    char* node;
    uint64_t items : 48;
   uint64_t slots : 16;
  };
  struct Leaf {
    char* items;
    size_t first_rank;
    size_t size;
  };

  explicit RankedBytes(size_t item_bytes) : item_bytes_(item_bytes) {}

  size_t slot_bytes(unsigned level) const {
    return item_bytes_ + (level == 0 ? 0 : sizeof(Branch));
  }
  Branch& child(const Branch& parent, size_t slot) const {
    return *reinterpret_cast<Branch*>(parent.node + slot * slot_bytes(1));
  }
  Leaf leaf_of(size_t rank) const;
  void insert_bytes(HeapAccount& account, size_t rank, const void* item);
  void replace_bytes(HeapAccount& account, size_t rank, const void* item);
  size_t compact_bytes(Heap& heap, size_t rank, FunctionRef<void(void*)> move);

  Branch root_{};
  uint16_t height_ = 0;

 private:
  size_t most_slots(unsigned level) const;
  size_t descend(const Branch& parent, size_t& rank) const;
  char* splice(HeapAccount& account, Branch& branch, unsigned level, size_t slot, size_t removed,
               size_t added);
  void refresh_first(const Branch& parent, unsigned level, size_t slot) const;
  void split_child(HeapAccount& account, Branch& parent, unsigned level, size_t slot);
  void merge_if_sparse(HeapAccount& account, Branch& parent, unsigned level, size_t slot);
  void insert_below(HeapAccount& account, Branch& branch, unsigned level, size_t rank,
                    const void* item);
  size_t erase_below(HeapAccount& account, Branch& branch, unsigned level, size_t rank,
                     size_t count);
  void edit_leaf(Branch& branch, unsigned level, size_t rank,
                 FunctionRef<void(Branch&, unsigned)> prepare,
                 FunctionRef<void(const Branch&, size_t)> edit);
  void free_below(HeapAccount& account, const Branch& branch, unsigned level) const;

  uint16_t item_bytes_;
  uint32_t nodes_ = 0;
};

// An item that is given to it must not lie in it.
template <typename Item>
class RankedTree : public RankedBytes {
 public:
  static_assert(std::is_trivially_copyable_v<Item> && sizeof(Item) % alignof(Branch) == 0);

  RankedTree() : RankedBytes(sizeof(Item)) {}

  const Item& operator[](size_t rank) const {
    const Leaf leaf = leaf_of(rank);
    return reinterpret_cast<const Item*>(leaf.items)[rank - leaf.first_rank];
  }
  const Item& back() const { return (*this)[size() - 1]; }

  // How many items satisfy `is_before`, which must hold for a prefix of them.
  template <typename Predicate>
  size_t count_while(Predicate is_before) const {
    size_t rank = 0;
    const Branch* branch = &root_;
    for (unsigned level = height_; level > 0; --level) {
      const char* second_item = branch->node + slot_bytes(1) + sizeof(Branch);
      const size_t slot =
          bisect<sizeof(Branch) + sizeof(Item)>(second_item, branch->slots - 1, is_before);
      for (size_t passed = 0; passed < slot; ++passed) rank += child(*branch, passed).items;
      branch = &child(*branch, slot);
    }
    return rank + bisect<sizeof(Item)>(branch->node, branch->slots, is_before);
  }

  // Goes from `rank` for as long as `visit` returns true. A rank past the end visits nothing.
  template <typename Visitor>
  void walk(size_t rank, Direction direction, Visitor visit) const {
    const size_t step = direction == Direction::kForward ? 1 : SIZE_MAX;
    while (rank < size()) {
      const Leaf leaf = leaf_of(rank);
      for (; rank - leaf.first_rank < leaf.size; rank += step) {
        if (!visit(reinterpret_cast<const Item*>(leaf.items)[rank - leaf.first_rank])) return;
      }
    }
  }
  template <typename Visitor>
  void for_each(Visitor visit) const {
    walk(0, Direction::kForward, [&](const Item& item) {
      visit(item);
      return true;
    });
  }

  void insert(HeapAccount& account, size_t rank, const Item& item) {
    insert_bytes(account, rank, &item);
  }
  void push_back(HeapAccount& account, const Item& item) { insert(account, size(), item); }
  void replace(HeapAccount& account, size_t rank, const Item& item) {
    replace_bytes(account, rank, &item);
  }

  // One leaf's step of a heap compaction, in which `move` may change each item. Returns the rank to
  // go on from, or 0 at the end.
  template <typename Mover>
  size_t compact(Heap& heap, size_t rank, Mover move) {
    return compact_bytes(heap, rank, [&](void* item) { move(*static_cast<Item*>(item)); });
  }
  size_t compact(Heap& heap, size_t rank) {
    return compact(heap, rank, [](Item&) {});
  }

 private:
  template <size_t kStride, typename Predicate>
  static size_t bisect(const char* items, size_t count, Predicate& is_before) {
    // Fetching a cold node all at once costs less than a miss at each step.
    for (size_t offset = 0; offset < count * kStride; offset += 64)
      __builtin_prefetch(items + offset);
    size_t low = 0;
    while (count > 0) {
      const size_t half = count / 2;
      const bool before = is_before(*reinterpret_cast<const Item*>(items + (low + half) * kStride));
      low += before ? half + 1 : 0;
      count = before ? count - half - 1 : half;
    }
    return low;
  }
};

}  // namespace cowbell
