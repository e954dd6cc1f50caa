#include "server/features/pubsub/tracking_table.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

namespace cowbell {
namespace {

constexpr size_t kLeastMappedBytes = size_t{64} << 10;

class MappedPages final : public std::pmr::memory_resource {
  void* do_allocate(size_t bytes, size_t alignment) override {
    if (bytes < kLeastMappedBytes)
      return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    return pages;
  }
  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    if (bytes < kLeastMappedBytes)
      return std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
    munmap(block, bytes);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

void TrackingTable::clear() {
  static MappedPages pages;
  pool_ = std::make_unique<std::pmr::unsynchronized_pool_resource>(
      std::pmr::pool_options{.largest_required_pool_block = kLeastMappedBytes}, &pages);
  readers_ = std::pmr::polymorphic_allocator<>(pool_.get()).new_object<Readers>();
  items_ = most_keys_ = 0;
}

void TrackingTable::add(std::string_view key, uint64_t reader) {
  auto place = readers_->lower_bound(key);
  if (place == readers_->end() || place->first != key) {
    place = readers_->emplace_hint(place, std::piecewise_construct, std::tuple(key), std::tuple());
    most_keys_ = std::max(most_keys_, keys());
  }
  std::pmr::vector<uint64_t>& ids = place->second;
  const auto next = std::lower_bound(ids.begin(), ids.end(), reader);
  if (next != ids.end() && *next == reader) return;
  ids.insert(next, reader);
  ++items_;
}

void TrackingTable::take(std::string_view key, Visitor visit) {
  if (const auto found = readers_->find(key); found != readers_->end()) erase(found, visit);
}

void TrackingTable::take_any(Visitor visit) {
  auto next = readers_->upper_bound(std::string_view(last_taken_));
  if (next == readers_->end()) next = readers_->begin();
  last_taken_ = next->first;
  erase(next, visit);
}

void TrackingTable::erase(Readers::iterator key, Visitor visit) {
  visit(key->first, key->second);
  items_ -= key->second.size();
  readers_->erase(key);

  // The few keys that are left of many would each hold on to a part of the pool.
  constexpr size_t kLeastWorthMoving = 4096;
  constexpr size_t kSparseness = 64;
  if (most_keys_ < kLeastWorthMoving || keys() > most_keys_ / kSparseness) return;
  const auto old_pool = std::move(pool_);
  const Readers& left = *readers_;
  const size_t items = items_;
  clear();
  readers_->insert(left.begin(), left.end());
  items_ = items;
  most_keys_ = keys();
}

}  // namespace cowbell
