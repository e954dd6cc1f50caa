#include "server/store/types/large_list.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/store/types/encoding_limits.h"
#include "server/store/types/listpack.h"

namespace cowbell {

ChunkLimit::ChunkLimit(const EncodingLimits& limits) {
  // A negative setting is a size, from -1 for 4 KB to -5 for 64 KB. Any other is a count.
  const int64_t setting = limits.list_max_listpack_size;
  bytes = setting < 0 ? size_t{2048} << -std::max<int64_t>(setting, -5) : 8192;
  elements = setting < 0 ? SIZE_MAX : std::max<int64_t>(setting, 1);
}

const char* ListChunk::seek(size_t index) const {
  if (index <= size / 2) return packed_entry::skip(begin(), index);
  const char* entry = end();
  for (size_t position = size; position > index; --position) entry = packed_entry::before(entry);
  return entry;
}

size_t copy_without_equal(std::string_view entries, const Needle& needle, ListEnd end, size_t most,
                          std::string& kept) {
  size_t matches = 0;
  for (const char* entry = entries.begin(); entry != entries.end();) {
    matches += needle.matches(packed_entry::read(entry)) ? 1 : 0;
  }
  if (matches == 0) return 0;
  const size_t erased = std::min(matches, most);
  const size_t first_erased = end == ListEnd::kHead ? 0 : matches - erased;
  size_t seen = 0;
  for (const char* entry = entries.begin(); entry != entries.end();) {
    const char* start = entry;
    const bool goes = needle.matches(packed_entry::read(entry)) && seen++ - first_erased < erased;
    if (!goes) kept.append(start, entry);
  }
  return erased;
}

LargeList::~LargeList() {
  for (const ListChunk& chunk : chunks()) account().free(chunk.block);
  if (row_ != nullptr) account().free(row_);
}

LargeList::Place LargeList::locate(size_t index) const {
  const std::span<const ListChunk> row = chunks();
  if (index < size_ / 2) {
    size_t chunk = 0;
    for (; index >= row[chunk].size; ++chunk) index -= row[chunk].size;
    return {chunk, index};
  }
  size_t chunk = row.size();
  size_t start = size_;
  while (start > index) start -= row[--chunk].size;
  return {chunk, index - start};
}

// To the middle of a new block, with room in proportion to `chunks`.
void LargeList::move_row(size_t chunks) {
  const size_t room = chunks / 4 + 1;
  capacity_ = chunks + 2 * room;
  auto* row = static_cast<ListChunk*>(account().allocate(capacity_ * sizeof(ListChunk)));
  if (row_ != nullptr) {
    std::copy_n(row_ + first_, chunk_count_, row + room);
    account().free(row_);
  }
  row_ = row;
  first_ = room;
}

void LargeList::unshare_row() {
  if (row_ != nullptr && heap().is_shared(row_)) move_row(chunk_count_);
}

ListChunk& LargeList::insert_chunk(size_t position) {
  const bool at_front = position < chunk_count_ - position;
  if (at_front ? first_ == 0 : first_ + chunk_count_ == capacity_) move_row(chunk_count_);
  ListChunk* const row = row_ + first_;
  if (at_front) {
    std::copy_n(row, position, row - 1);
    --first_;
  } else {
    std::copy_backward(row + position, row + chunk_count_, row + chunk_count_ + 1);
  }
  ++chunk_count_;
  return chunk_at(position) = {};
}

void LargeList::drop_chunks(size_t position, size_t count) {
  if (count == 0) return;
  ListChunk* const row = row_ + first_;
  if (position < chunk_count_ - position - count) {
    std::copy_backward(row, row + position, row + position + count);
    first_ += count;
  } else {
    std::copy(row + position + count, row + chunk_count_, row + position);
  }
  chunk_count_ -= count;
  if (capacity_ > 4 * chunk_count_ + 8) move_row(chunk_count_);
}

// Among these chunks, drops the empty ones, joins small neighbours and gives spare room back.
void LargeList::tidy(ChunkLimit limit, size_t first, size_t end) {
  constexpr size_t kTolerableRoom = 256;
  size_t kept = first;
  for (size_t next = first; next < end; ++next) {
    ListChunk chunk = chunk_at(next);
    ListChunk* previous = kept > first ? &chunk_at(kept - 1) : nullptr;
    // Joining only up to half the limit keeps a join and a split from chasing each other.
    if (chunk.size != 0 && previous != nullptr &&
        limit.allows(2 * (previous->bytes + chunk.bytes),
                     2 * (size_t{previous->size} + chunk.size))) {
      std::memcpy(open_gap(*previous, previous->bytes, chunk.bytes, 0), chunk.begin(), chunk.bytes);
      previous->size += std::exchange(chunk.size, 0);
    }
    if (chunk.size == 0) {
      account().free(chunk.block);
      continue;
    }
    if (chunk.front_room + chunk.back_room > 7 * chunk.bytes + kTolerableRoom)
      refill(chunk, chunk.entries(), 0, 0);
    chunk_at(kept++) = chunk;
  }
  drop_chunks(kept, end - kept);
}

// Gives a chunk a new block. The entries may lie in its old one.
void LargeList::refill(ListChunk& chunk, std::string_view entries, size_t front_room,
                       size_t back_room) {
  const size_t capacity = rounded_size(front_room + entries.size() + back_room);
  if (front_room > back_room) front_room = capacity - entries.size() - back_room;
  char* block = static_cast<char*>(account().allocate(capacity));
  std::copy(entries.begin(), entries.end(), block + front_room);
  if (chunk.block != nullptr) account().free(chunk.block);
  chunk = {block, entries.size(), static_cast<uint32_t>(front_room),
           static_cast<uint32_t>(capacity - entries.size() - front_room), chunk.size};
}

// Makes room for `bytes` at `offset` among a chunk's entries. If that takes a new block, it has
// spare room on the same side, up to `most_bytes` in all.
char* LargeList::open_gap(ListChunk& chunk, size_t offset, size_t bytes, size_t most_bytes) {
  const bool at_front = offset < chunk.bytes - offset;
  if ((at_front ? chunk.front_room : chunk.back_room) < bytes || heap().is_shared(chunk.block)) {
    const size_t needed = chunk.bytes + bytes;
    const size_t room = std::max(needed, std::min(needed + needed / 2, most_bytes)) - chunk.bytes;
    refill(chunk, chunk.entries(), at_front ? room : 0, at_front ? 0 : room);
  }
  if (at_front) {
    std::memmove(chunk.begin() - bytes, chunk.begin(), offset);
    chunk.front_room -= bytes;
  } else {
    std::memmove(chunk.begin() + offset + bytes, chunk.begin() + offset, chunk.bytes - offset);
    chunk.back_room -= bytes;
  }
  chunk.bytes += bytes;
  return chunk.begin() + offset;
}

void LargeList::cut(ListChunk& chunk, size_t index, size_t count) {
  const size_t start = chunk.seek(index) - chunk.begin();
  const size_t end = chunk.seek(index + count) - chunk.begin();
  if (start == 0) {
    chunk.front_room += end;
  } else {
    if (end != chunk.bytes && heap().is_shared(chunk.block)) refill(chunk, chunk.entries(), 0, 0);
    std::memmove(chunk.begin() + start, chunk.begin() + end, chunk.bytes - end);
    chunk.back_room += end - start;
  }
  chunk.bytes -= end - start;
  chunk.size -= count;
}

void LargeList::append_chunk(std::string_view entries, size_t size) {
  unshare_row();
  ListChunk& chunk = insert_chunk(chunk_count_);
  refill(chunk, entries, 0, 0);
  chunk.size = size;
  size_ += size;
}

void LargeList::insert(ChunkLimit limit, size_t index, const Element& element) {
  unshare_row();
  const size_t bytes = packed_entry::size_for(element);
  const auto has_room = [&](size_t position) {
    return position < chunk_count_ &&
           limit.allows(chunk_at(position).bytes + bytes, chunk_at(position).size + 1);
  };
  Place place = index == size_ ? Place{chunk_count_, 0} : locate(index);
  if (place.index != 0 && !has_room(place.chunk)) {
    ListChunk& rest = insert_chunk(place.chunk + 1);
    ListChunk& full = chunk_at(place.chunk);
    refill(rest, {full.seek(place.index), full.end()}, 0, 0);
    rest.size = full.size - place.index;
    refill(full, full.entries().substr(0, full.bytes - rest.bytes), 0, 0);
    full.size = place.index;
    place = {place.chunk + 1, 0};
  }
  if (!has_room(place.chunk)) {
    if (place.chunk > 0 && has_room(place.chunk - 1)) {
      place = {place.chunk - 1, chunk_at(place.chunk - 1).size};
    } else {
      insert_chunk(place.chunk);
    }
  }
  ListChunk& chunk = chunk_at(place.chunk);
  const size_t offset = chunk.seek(place.index) - chunk.begin();
  packed_entry::write(open_gap(chunk, offset, bytes, limit.bytes), element);
  ++chunk.size;
  ++size_;
}

void LargeList::erase(ChunkLimit limit, size_t index, size_t count) {
  unshare_row();
  const Place first = locate(index);
  size_ -= count;
  size_t end = first.chunk;
  for (size_t start = first.index; count > 0; start = 0, ++end) {
    const size_t here = std::min(count, chunk_at(end).size - start);
    cut(chunk_at(end), start, here);
    count -= here;
  }
  tidy(limit, first.chunk == 0 ? 0 : first.chunk - 1, std::min(end + 1, chunk_count_));
}

size_t LargeList::erase_equal(ChunkLimit limit, const Needle& needle, ListEnd end, size_t most) {
  unshare_row();
  size_t erased = 0;
  size_t searched = 0;
  std::string kept;
  for (; searched < chunk_count_ && erased < most; ++searched) {
    ListChunk& chunk = chunk_at(end == ListEnd::kHead ? searched : chunk_count_ - 1 - searched);
    kept.clear();
    if (const size_t here = copy_without_equal(chunk.entries(), needle, end, most - erased, kept)) {
      refill(chunk, kept, 0, 0);
      chunk.size -= here;
      erased += here;
    }
  }
  size_ -= erased;
  const size_t first = end == ListEnd::kHead ? 0 : chunk_count_ - searched;
  if (erased != 0) tidy(limit, first, first + searched);
  return erased;
}

Boxed* LargeList::clone() const {
  auto* copy = create<LargeList>(heap());
  for (const ListChunk& chunk : chunks()) copy->append_chunk(chunk.entries(), chunk.size);
  return copy;
}

uint64_t LargeList::compact(uint64_t cursor) {
  constexpr size_t kChunksPerStep = 64;
  if (cursor >= chunk_count_) return 0;
  heap().relocate(row_);
  for (const size_t end = std::min(cursor + kChunksPerStep, chunk_count_); cursor < end; ++cursor) {
    heap().relocate(chunk_at(cursor).block);
  }
  return cursor == chunk_count_ ? 0 : cursor;
}

}  // namespace cowbell
