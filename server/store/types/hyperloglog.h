#pragma once

// Redis's HyperLogLog, which is a string: "HYLL", a byte that is 1 if sparse, three unused bytes, a
// cached count (8 bytes, low first, top bit set when stale), and 16,384 registers.
//
// Dense registers take six bits each, low bit first. Sparse ones are runs, each length and value
// stored less one:
//
//   00llllll           up to 64 zeros
//   01llllll llllllll  up to 16,384 zeros
//   1vvvvvll           up to 4 registers of a value up to 32

#include <array>
#include <optional>
#include <span>

#include "common/function_ref.h"
#include "server/store/types/value.h"

namespace cowbell::hll {

inline constexpr size_t kRegisters = 16384;
using Registers = std::array<uint8_t, kRegisters>;

// What an element says of one register.
struct Observation {
  uint16_t index;
  uint8_t value;
};
Observation observe(std::string_view element);
uint64_t estimate(const Registers& registers);

struct Run {
  size_t length;
  uint8_t value;
  size_t bytes;  // That encode it.
};

class View {
 public:
  explicit View(std::string_view bytes) : bytes_(bytes) {}

  // The rest requires it.
  bool has_header() const;
  bool is_sparse() const { return bytes_[4] == 1; }
  std::optional<uint64_t> cached_count() const;
  // Whether it has every register exactly once. What follows requires it.
  bool is_whole() const;
  // Requires a sparse one.
  void for_each_run(FunctionRef<void(const Run&)> visit) const;
  // Raises each of `registers` to its own.
  void merge_into(Registers& registers) const;

 private:
  std::string_view bytes_;
};

// Each requires a whole HyperLogLog, or for raise() an empty string, which becomes one.
// raise() returns whether it changed anything.
bool raise(ValueCell& cell, std::span<const Observation> observations);
// Raises every register. It may leave the cached count as it was.
void raise_to(ValueCell& cell, Registers registers);
bool make_dense(ValueCell& cell);
// No count marks the cached one stale.
void cache_count(ValueCell& cell, std::optional<uint64_t> count);

}  // namespace cowbell::hll
