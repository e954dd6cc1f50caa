#pragma once

#include <algorithm>
#include <cstdint>

#include "server/store/keyspace/entry.h"

namespace cowbell {

// A new key's LFU counter. It starts above zero, so that it is not the first to go.
inline constexpr uint8_t kNewKeyFrequency = 5;

// What the adaptive policy knows of a key. It is laid out as LFU's stamp is, so a key keeps its
// standing through a switch between the two, and through an RDB file.
struct UseHistory {
  static constexpr uint32_t kMostUses = 31;

  static UseHistory of(AccessStamp stamp) {
    const int uses = static_cast<int>(stamp.bits & 0xff) - kNewKeyFrequency;
    return {static_cast<uint16_t>(stamp.bits >> 8),
            static_cast<uint8_t>(std::clamp<int>(uses, 0, kMostUses))};
  }
  AccessStamp stamp() const { return {uint32_t{tick} << 8 | (uses + kNewKeyFrequency), true}; }
  bool operator==(const UseHistory&) const = default;

  uint16_t tick = 0;  // Of the last use, by the AccessClock.
  uint8_t uses = 0;   // Recent ones, after the first.
};

}  // namespace cowbell
