#pragma once

#include <cstring>

#include "server/store/table/hash_table.h"
#include "server/store/types/value.h"

namespace cowbell {

// A large hash or set: a table that owns its items. Each is one block, with key(), size() and
// expires_at(), and may be copied as bytes. An item with part() may own one more block.
template <typename Item>
class ItemTable final : public Boxed {
 public:
  ItemTable(Heap& heap, uint64_t seed) : Boxed(heap), table(seed) {}
  ~ItemTable() override {
    table.for_each([&](void* item) { free_item(static_cast<Item*>(item)); });
    table.clear(account());
  }

  static ItemTable* create_for(const ValueContext& context, size_t items) {
    auto* created = create<ItemTable>(context.heap, context.new_table_seed());
    created->table.reserve(created->account(), items);
    return created;
  }
  static const TableOf<Item>& of(const Value& value) {
    return static_cast<const ItemTable*>(value.boxed)->table;
  }

  bool erase(std::string_view key) {
    const uint64_t hash = table.hash(key);
    Item* item = table.find(hash, key);
    if (item == nullptr) return false;
    table.erase(account(), hash, item);
    free_item(item);
    return true;
  }

  std::string_view encoding_name() const override { return "hashtable"; }
  size_t free_effort() const override { return table.size(); }

  Boxed* clone() const override {
    auto* copy = create<ItemTable>(heap(), table.hash("seed of a copy"));
    copy->table.reserve(copy->account(), table.size());
    table.for_each([&](void* original) {
      const Item& item = *static_cast<const Item*>(original);
      void* twin = std::memcpy(copy->account().allocate(item.size()), original, item.size());
      if constexpr (kHasParts) {
        if (const void* part = item.part()) {
          const size_t bytes = heap().usable_size(part);
          static_cast<Item*>(twin)->set_part(
              std::memcpy(copy->account().allocate(bytes), part, bytes));
        }
      }
      copy->table.insert(copy->account(), copy->table.hash(item.key()), twin, item.expires_at());
    });
    return copy;
  }

  uint64_t compact(uint64_t cursor) override {
    return table.compact(account(), cursor, [&](void* old) {
      auto* item = static_cast<Item*>(heap().move_if_needed(old));
      if constexpr (kHasParts) {
        if (item->part() != nullptr && heap().should_move(item->part())) {
          item->set_part(heap().move_if_needed(item->part()));
        }
      }
      return item;
    });
  }

  TableOf<Item> table;

 private:
  static constexpr bool kHasParts = requires(const Item& item) { item.part(); };

  void free_item(Item* item) {
    if constexpr (kHasParts) {
      if (item->part() != nullptr) account().free(item->part());
    }
    account().free(item);
  }
};

}  // namespace cowbell
