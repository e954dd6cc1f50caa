#pragma once

#include <cstdint>

namespace cowbell {

// The classes of keyspace notification.
enum class KeyEvent : uint16_t {
  kUnannounced = 0,
  kGeneric = 1 << 0,
  kString = 1 << 1,
  kList = 1 << 2,
  kSet = 1 << 3,
  kHash = 1 << 4,
  kSortedSet = 1 << 5,
  kExpired = 1 << 6,
  kEvicted = 1 << 7,
  kStream = 1 << 8,
  kModule = 1 << 9,
  kMiss = 1 << 10,
  kNew = 1 << 11,
  // Bits 12 and 13 of notify-keyspace-events choose the channels.
  kOverwritten = 1 << 14,
  kTypeChanged = 1 << 15,
};

// The others only accompany a change, or a read.
constexpr bool is_change(KeyEvent kind) { return kind < KeyEvent::kMiss; }

}  // namespace cowbell
