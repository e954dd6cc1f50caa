#pragma once

// What SET and its kin share: their options, and storing a string under them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/core/call.h"

namespace cowbell {

// IFEQ, IFNE, IFDEQ or IFDNE.
struct ValueCondition {
  // Nothing if `name` is not one of those.
  static std::optional<ValueCondition> named(std::string_view name, std::string_view operand);

  // Refuses an operand that should be a digest and is not.
  bool holds_for(std::string_view bytes) const;

  bool wants_equal;
  bool by_digest;
  std::string_view operand;
};

struct StringOptions {
  enum class Timing { kNone, kEx, kPx, kExAt, kPxAt, kKeep, kPersist };
  enum class Syntax { kSet, kGetEx, kMSetEx };

  static StringOptions read(const Call& call, size_t first, Syntax syntax);
  // Takes EX, PX, EXAT or PXAT if one is at `index`, which is then left at its amount.
  bool read_expiry(const Call& call, size_t& index);

  bool has_expiry() const { return timing >= Timing::kEx && timing <= Timing::kPxAt; }
  // As Database::put takes it.
  int64_t expiry(const Call& call) const;

  bool only_if_missing = false;
  bool only_if_present = false;
  bool returns_old = false;
  Timing timing = Timing::kNone;
  std::string_view amount;
  std::optional<ValueCondition> condition;
};

// Logs a SET that every version of Redis can repeat. `expiry` is as Database::put takes it.
void log_as_set(Call& call, std::string_view key, std::string_view bytes, int64_t expiry);

}  // namespace cowbell
