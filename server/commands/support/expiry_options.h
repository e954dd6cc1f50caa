#pragma once

#include "server/core/call.h"

namespace cowbell {

// How a command gives an expiry time.
struct ExpiryForm {
  int64_t unit_ms;
  bool relative;
};

inline constexpr ExpiryForm kInSeconds{1000, true};
inline constexpr ExpiryForm kInMilliseconds{1, true};
inline constexpr ExpiryForm kAtSecond{1000, false};
inline constexpr ExpiryForm kAtMillisecond{1, false};

// To Unix milliseconds. Refuses an amount below `least`, and one that overflows.
int64_t to_key_expiry(const Call& call, std::string_view word, ExpiryForm form, int64_t least);

// Sets it, or deletes the key if it has passed, and logs either as its effect.
void apply_key_expiry(Call& call, std::string_view key, Entry& entry, int64_t expiry);
// False if the key had none.
bool remove_key_expiry(Call& call, std::string_view key, Entry& entry);

}  // namespace cowbell
