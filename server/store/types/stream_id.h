#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace cowbell {

struct StreamId {
  uint64_t ms = 0;
  uint64_t sequence = 0;

  static constexpr StreamId max() { return {UINT64_MAX, UINT64_MAX}; }

  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in what the compiler generates.
  auto operator<=>(const StreamId&) const = default;

  std::optional<StreamId> next() const {
    if (*this == max()) return std::nullopt;
    return StreamId{ms + (sequence == UINT64_MAX ? 1 : 0), sequence + 1};
  }
  std::optional<StreamId> previous() const {
    if (*this == StreamId()) return std::nullopt;
    return StreamId{ms - (sequence == 0 ? 1 : 0), sequence - 1};
  }
  std::string text() const { return std::to_string(ms) + '-' + std::to_string(sequence); }
};

}  // namespace cowbell
