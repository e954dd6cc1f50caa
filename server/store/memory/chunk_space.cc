#include "server/store/memory/chunk_space.h"

#include <sys/mman.h>

#include <algorithm>

namespace cowbell {
namespace {

constexpr uint64_t kAllUnits = ~uint64_t{0};
constexpr size_t kNoRun = SIZE_MAX;

// Calls visit(chunk, the run's units in that chunk).
template <typename Visit>
void for_each_chunk_of_run(size_t first, size_t count, Visit visit) {
  while (count > 0) {
    const size_t offset = first % kUnitsPerChunk;
    const size_t here = std::min(count, kUnitsPerChunk - offset);
    visit(first / kUnitsPerChunk, kAllUnits >> (kUnitsPerChunk - here) << offset);
    first += here;
    count -= here;
  }
}

// The bits at which `count` set bits in a row begin.
uint64_t run_starts(uint64_t bits, size_t count) {
  for (size_t found = 1; found < count;) {
    const size_t step = std::min(found, count - found);
    bits &= bits >> step;
    found += step;
  }
  return bits;
}

}  // namespace

ChunkSpace::ChunkSpace(size_t capacity)
    : memory_(capacity, Reservation::InChild::kInherited),
      chunk_table_(memory_.size() / kChunkBytes * sizeof(Chunk), Reservation::InChild::kAbsent),
      chunks_(reinterpret_cast<Chunk*>(chunk_table_.start())),
      given_back_(memory_.size() / kChunkBytes) {}

uint64_t ChunkSpace::available_units(size_t chunk, Zone zone, bool resident_only) const {
  const Chunk& state = chunks_[chunk];
  if (!state.resident) return resident_only || state.set_aside ? 0 : kAllUnits;
  if (state.closed || is_shared(chunk)) return 0;
  return state.zone == zone || state.taken_units == 0 ? ~state.taken_units : 0;
}

size_t ChunkSpace::find_run(size_t count, Zone zone, bool resident_only) {
  size_t& first_open = first_open_chunk_[static_cast<size_t>(zone)];
  while (first_open < chunk_count_ && available_units(first_open, zone, false) == 0) ++first_open;

  size_t carried = 0;  // Available units just before this chunk.
  for (size_t chunk = first_open; chunk < chunk_count_; ++chunk) {
    const uint64_t units = available_units(chunk, zone, resident_only);
    const size_t start = chunk * kUnitsPerChunk;
    if (carried + std::countr_one(units) >= count) return start - carried;
    if (const uint64_t starts = count < kUnitsPerChunk ? run_starts(units, count) : 0) {
      return start + std::countr_zero(starts);
    }
    carried = units == kAllUnits ? carried + kUnitsPerChunk : std::countl_one(units);
  }
  return resident_only ? kNoRun : chunk_count_ * kUnitsPerChunk - carried;
}

std::optional<size_t> ChunkSpace::take_units(size_t count, Zone zone) {
  size_t first = find_run(count, zone, true);
  if (first == kNoRun && supply_ && count <= kUnitsPerChunk) {
    supply_();
    first = find_run(count, zone, true);
  }
  if (first == kNoRun) first = find_run(count, zone, false);

  if (!extend_to((first + count - 1) / kUnitsPerChunk + 1)) return std::nullopt;
  for_each_chunk_of_run(first, count, [&](size_t chunk, uint64_t units) {
    Chunk& state = chunks_[chunk];
    if (!state.resident) make_resident(state);
    state.zone = zone;
    state.taken_units |= units;
  });
  return first;
}

bool ChunkSpace::extend_to(size_t chunk_count) {
  if (!memory_.try_commit(chunk_count * kChunkBytes) ||
      !chunk_table_.try_commit(chunk_count * sizeof(Chunk))) {
    return false;
  }
  chunk_count_ = std::max(chunk_count_, chunk_count);
  return true;
}

void ChunkSpace::make_resident(Chunk& state) {
  state.born = generation_;
  state.resident = true;
  ++resident_chunks_;
}

std::optional<size_t> ChunkSpace::set_aside() {
  size_t chunk = std::max(first_open_chunk_[0], first_open_chunk_[1]);
  while (chunk < chunk_count_ && (chunks_[chunk].resident || chunks_[chunk].set_aside)) ++chunk;
  if (!extend_to(chunk + 1)) return std::nullopt;
  chunks_[chunk].set_aside = true;
  return chunk;
}

void ChunkSpace::put_into_use(size_t chunk) {
  chunks_[chunk].set_aside = false;
  make_resident(chunks_[chunk]);
  first_maybe_empty_ = std::min(first_maybe_empty_, chunk);
  restart_searches_from(chunk);
}

void ChunkSpace::return_units(size_t first, size_t count) {
  for_each_chunk_of_run(first, count, [&](size_t chunk, uint64_t units) {
    Chunk& state = chunks_[chunk];
    state.taken_units &= ~units;
    if (state.taken_units == 0) first_maybe_empty_ = std::min(first_maybe_empty_, chunk);
    if (!state.closed && !is_shared(chunk)) restart_searches_from(chunk);
  });
}

bool ChunkSpace::release_empty_chunks(size_t limit) {
  for (size_t& chunk = first_maybe_empty_; chunk < chunk_count_; ++chunk) {
    Chunk& state = chunks_[chunk];
    if (!state.resident || state.taken_units != 0) continue;
    if (limit-- == 0) return true;
    state.resident = false;
    state.closed = false;
    --resident_chunks_;
    madvise(base() + chunk * kChunkBytes, kChunkBytes, MADV_DONTNEED);
    restart_searches_from(chunk);
  }
  return false;
}

void ChunkSpace::freeze() {
  ++generation_;
  frozen_ = true;
  given_back_.clear();
}

void ChunkSpace::stop_sharing(size_t chunk) {
  chunks_[chunk].born = generation_;
  restart_searches_from(chunk);
}

void ChunkSpace::thaw() {
  frozen_ = false;
  restart_searches_from(0);
}

void ChunkSpace::reopen_all() {
  for (size_t chunk = 0; chunk < chunk_count_; ++chunk) chunks_[chunk].closed = false;
  restart_searches_from(0);
}

void ChunkSpace::restart_searches_from(size_t chunk) {
  for (size_t& first_open : first_open_chunk_) first_open = std::min(first_open, chunk);
}

}  // namespace cowbell
