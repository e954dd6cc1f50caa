#include "server/store/types/hyperloglog.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

#include "server/store/types/encoding_limits.h"
#include "server/store/types/string_value.h"

namespace cowbell::hll {
namespace {

constexpr size_t kCountOffset = 8;
constexpr size_t kHeaderSize = 16;
constexpr size_t kDenseSize = kHeaderSize + kRegisters * 6 / 8;
constexpr int kIndexBits = 14;
constexpr int kRankBits = 64 - kIndexBits;
constexpr uint8_t kLargestSparseValue = 32;
constexpr size_t kLongestValueRun = 4;
constexpr size_t kLongestShortRun = 64;

static_assert(std::endian::native == std::endian::little);

// Austin Appleby's MurmurHash64A, with the seed that the format fixes.
uint64_t murmur(std::string_view bytes) {
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t word) { return word ^ word >> 47; };
  uint64_t hash = 0xadc83b19 ^ bytes.size() * kFactor;
  while (!bytes.empty()) {
    uint64_t word = 0;
    const size_t taken = bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
    hash = (hash ^ (taken == sizeof word ? fold(word * kFactor) * kFactor : word)) * kFactor;
    bytes.remove_prefix(taken);
  }
  return fold(fold(hash) * kFactor);
}

// The two series of Otmar Ertl's estimator, which correct for empty and for full registers.
double sigma(double x) {
  if (x == 1) return INFINITY;
  double sum = x;
  for (double weight = 1, before = -1; sum != before; weight *= 2) {
    x *= x;
    before = std::exchange(sum, sum + x * weight);
  }
  return sum;
}

double tau(double x) {
  if (x == 0 || x == 1) return 0;
  double sum = 1 - x;
  for (double weight = 0.5, before = -1; sum != before; weight /= 2) {
    x = std::sqrt(x);
    before = std::exchange(sum, sum - (1 - x) * (1 - x) * weight);
  }
  return sum / 3;
}

// Four registers fill three bytes.
size_t group_offset(size_t index) { return kHeaderSize + index / 4 * 3; }

uint8_t dense_register(const char* dense, size_t index) {
  uint32_t group = 0;
  std::memcpy(&group, dense + group_offset(index), 3);
  return group >> index % 4 * 6 & 63;
}

void set_dense_register(char* dense, size_t index, uint8_t value) {
  uint32_t group = 0;
  std::memcpy(&group, dense + group_offset(index), 3);
  group ^= uint32_t(value ^ dense_register(dense, index)) << index % 4 * 6;
  std::memcpy(dense + group_offset(index), &group, 3);
}

// Sixteen registers at a time, as two halves of eight: six bytes when dense, and eight otherwise.
using TwoHalves = uint64_t __attribute__((vector_size(16)));
using SixteenRegisters = uint8_t __attribute__((vector_size(16)));

void merge_dense(const char* dense, Registers& registers) {
  for (size_t index = 0; index < kRegisters; index += 16) {
    // Each read starts two bytes early, so that the last does not pass the end.
    std::array<uint64_t, 2> words;
    std::memcpy(words.data(), dense + group_offset(index) - 2, 8);
    std::memcpy(&words[1], dense + group_offset(index) + 4, 8);
    TwoHalves bits = TwoHalves{words[0], words[1]} >> 16;
    bits = (bits & 0xffffff) | bits >> 24 << 32;
    bits = (bits & 0x00000fff00000fff) | (bits & 0x00fff00000fff000) << 4;
    bits = (bits & 0x003f003f003f003f) | (bits & 0x0fc00fc00fc00fc0) << 2;
    const auto own = std::bit_cast<SixteenRegisters>(bits);
    SixteenRegisters others;
    std::memcpy(&others, &registers[index], sizeof others);
    others = own > others ? own : others;
    std::memcpy(&registers[index], &others, sizeof others);
  }
}

void write_dense(char* dense, const Registers& registers) {
  for (size_t index = 0; index < kRegisters; index += 8) {
    uint64_t bits;
    std::memcpy(&bits, &registers[index], sizeof bits);
    bits = (bits & 0x003f003f003f003f) | (bits & 0x3f003f003f003f00) >> 2;
    bits = (bits & 0x00000fff00000fff) | (bits & 0x0fff00000fff0000) >> 4;
    bits = (bits & 0xffffff) | bits >> 32 << 24;
    std::memcpy(dense + group_offset(index), &bits, 6);
  }
}

// One that is cut short reaches past the end.
Run run_at(std::string_view sparse, size_t offset) {
  const size_t code = uint8_t(sparse[offset]);
  if (code >= 0x80) return {(code & 3) + 1, uint8_t((code >> 2 & 31) + 1), 1};
  if (code < 0x40) return {code + 1, 0, 1};
  const size_t low = offset + 1 < sparse.size() ? uint8_t(sparse[offset + 1]) : 0;
  return {((code & 63) << 8 | low) + 1, 0, 2};
}

std::string encode_run(size_t length, uint8_t value) {
  if (length-- == 0) return {};
  if (value != 0) return {char(0x80 | (value - 1) << 2 | length)};
  if (length < kLongestShortRun) return {char(length)};
  return {char(0x40 | length >> 8), char(length)};
}

// It looks as far as Redis does, so that the same elements give the same bytes.
void join_runs(std::string& sparse, size_t offset) {
  for (int steps = 5; steps > 0 && offset + 1 < sparse.size(); --steps) {
    const Run run = run_at(sparse, offset);
    const Run next = run.value != 0 ? run_at(sparse, offset + 1) : Run{};
    if (run.value != 0 && run.value == next.value && run.length + next.length <= kLongestValueRun) {
      sparse.replace(offset, 2, encode_run(run.length + next.length, run.value));
    } else {
      offset += run.bytes;
    }
  }
}

enum class Raised { kNo, kYes, kNeedsDense };

Raised raise_sparse(std::string& sparse, Observation seen, size_t size_limit) {
  size_t previous = kHeaderSize;
  size_t offset = kHeaderSize;
  size_t within = seen.index;
  Run run = run_at(sparse, offset);
  for (; within >= run.length; run = run_at(sparse, offset)) {
    within -= run.length;
    previous = std::exchange(offset, offset + run.bytes);
  }
  if (run.value >= seen.value) return Raised::kNo;
  if (seen.value > kLargestSparseValue) return Raised::kNeedsDense;
  const std::string split = encode_run(within, run.value) + encode_run(1, seen.value) +
                            encode_run(run.length - within - 1, run.value);
  if (split.size() > run.bytes && sparse.size() + split.size() - run.bytes > size_limit)
    return Raised::kNeedsDense;
  sparse.replace(offset, run.bytes, split);
  join_runs(sparse, previous);
  return Raised::kYes;
}

}  // namespace

Observation observe(std::string_view element) {
  const uint64_t hash = murmur(element);
  return {uint16_t(hash % kRegisters),
          uint8_t(std::min(std::countr_zero(hash >> kIndexBits), kRankBits) + 1)};
}

uint64_t estimate(const Registers& registers) {
  constexpr double kAll = kRegisters;
  // Neighbours are often equal, and each would wait for the other's increment of one counter.
  constexpr size_t kLanes = 8;
  std::array<std::array<int, 64>, kLanes> lanes{};
  for (size_t index = 0; index < kRegisters; index += kLanes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane) ++lanes[lane][registers[index + lane]];
  }
  std::array<int, 64> holding{};
  for (const auto& lane : lanes) {
    for (size_t value = 0; value < holding.size(); ++value) holding[value] += lane[value];
  }
  double sum = kAll * tau(1 - holding[kRankBits + 1] / kAll);
  for (int value = kRankBits; value > 0; --value) sum = (sum + holding[value]) / 2;
  sum += kAll * sigma(holding[0] / kAll);
  return std::llround(std::numbers::log2e / 2 * kAll * kAll / sum);
}

bool View::has_header() const {
  return bytes_.size() >= kHeaderSize && bytes_.starts_with("HYLL") &&
         (is_sparse() || (bytes_[4] == 0 && bytes_.size() == kDenseSize));
}

std::optional<uint64_t> View::cached_count() const {
  int64_t count;
  std::memcpy(&count, &bytes_[kCountOffset], sizeof count);
  return count < 0 ? std::nullopt : std::optional<uint64_t>(count);
}

bool View::is_whole() const {
  if (!is_sparse()) return true;
  size_t offset = kHeaderSize;
  size_t registers = 0;
  while (offset < bytes_.size() && registers < kRegisters) {
    const Run run = run_at(bytes_, offset);
    offset += run.bytes;
    registers += run.length;
  }
  return offset == bytes_.size() && registers == kRegisters;
}

void View::for_each_run(FunctionRef<void(const Run&)> visit) const {
  for (size_t offset = kHeaderSize; offset < bytes_.size();) {
    const Run run = run_at(bytes_, offset);
    visit(run);
    offset += run.bytes;
  }
}

void View::merge_into(Registers& registers) const {
  if (!is_sparse()) return merge_dense(bytes_.data(), registers);
  size_t first = 0;
  for_each_run([&](const Run& run) {
    for (size_t i = first; run.value != 0 && i < first + run.length; ++i)
      registers[i] = std::max(registers[i], run.value);
    first += run.length;
  });
}

bool raise(ValueCell& cell, std::span<const Observation> observations) {
  const std::string_view held = string_of(cell.value());
  bool changed = held.empty();
  if (changed || View(held).is_sparse()) {
    std::string sparse(held);
    if (changed) sparse.append("HYLL\1").append(kHeaderSize - 5, '\0') += encode_run(kRegisters, 0);
    for (; !observations.empty(); observations = observations.subspan(1)) {
      const Raised raised =
          raise_sparse(sparse, observations[0], cell.context().limits.hll_sparse_max_bytes);
      if (raised == Raised::kNeedsDense) break;
      changed |= raised == Raised::kYes;
    }
    if (changed) cell.assign(make_edited_string(cell.context().heap, sparse));
    if (!observations.empty()) make_dense(cell);
  }
  for (const Observation& seen : observations) {
    if (dense_register(string_of(cell.value()).data(), seen.index) >= seen.value) continue;
    set_dense_register(edit_string(cell, 0).data(), seen.index, seen.value);
    changed = true;
  }
  if (changed) cache_count(cell, std::nullopt);
  return changed;
}

void raise_to(ValueCell& cell, Registers registers) {
  if (const View own(string_of(cell.value())); !own.is_sparse()) {
    own.merge_into(registers);
    return write_dense(edit_string(cell, 0).data(), registers);
  }
  std::vector<Observation> observations;
  for (uint16_t index = 0; index != kRegisters; ++index) {
    if (registers[index] != 0) observations.push_back({index, registers[index]});
  }
  raise(cell, observations);
}

bool make_dense(ValueCell& cell) {
  const std::string_view sparse = string_of(cell.value());
  if (!View(sparse).is_sparse()) return false;
  Registers registers{};
  View(sparse).merge_into(registers);
  std::string dense(sparse.substr(0, kHeaderSize));
  dense[4] = 0;
  dense.resize(kDenseSize);
  write_dense(dense.data(), registers);
  cell.assign(make_edited_string(cell.context().heap, dense));
  return true;
}

void cache_count(ValueCell& cell, std::optional<uint64_t> count) {
  char* bytes = edit_string(cell, 0).data();
  if (count) {
    std::memcpy(bytes + kCountOffset, &*count, sizeof *count);
  } else {
    bytes[kHeaderSize - 1] |= '\x80';
  }
}

}  // namespace cowbell::hll
