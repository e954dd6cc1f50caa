#pragma once

#include "server/core/call.h"

namespace cowbell {

// How a command gives a deadline.
struct DeadlineForm {
  int64_t unit_ms;
  bool relative;
};

inline constexpr DeadlineForm kInSeconds{1000, true};
inline constexpr DeadlineForm kInMilliseconds{1, true};
inline constexpr DeadlineForm kAtSecond{1000, false};
inline constexpr DeadlineForm kAtMillisecond{1, false};

// To Unix milliseconds. Refuses an amount below `least`, and one that overflows.
int64_t to_key_deadline(const Call& call, std::string_view word, DeadlineForm form, int64_t least);

// Sets it, or deletes the key if it has passed, and logs either as its effect.
void apply_key_deadline(Call& call, std::string_view key, Entry& entry, int64_t deadline);
// False if the key had none.
bool remove_key_deadline(Call& call, std::string_view key, Entry& entry);

}  // namespace cowbell
