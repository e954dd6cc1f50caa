#pragma once

// What a server's stalls show together, and which of them are kept.

#include <string>
#include <vector>

#include "agent/model/records.h"

namespace cowbell::agent {

// Adds `stall` to a list that has the oldest first. Past `most`, the oldest goes from whichever
// class of length is the most numerous, so short stalls never push a long one out. Only the newest
// and the longest keep their stacks.
void keep_stall(std::vector<StallRecord>& stalls, StallRecord stall, size_t most);

// Such as "every 60 s, with each save"; empty if `stall` is not one of a series.
// `save_starts_unix_ms` are its own server's.
std::string pattern_of(const StallRecord& stall, const std::vector<StallRecord>& earlier,
                       const std::vector<int64_t>& save_starts_unix_ms);

}  // namespace cowbell::agent
