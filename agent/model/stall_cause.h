#pragma once

// Names the cause of one stall. A cause is named only if it accounts for much of the stall, and
// the deepest such cause wins: a fork that is slow because it was throttled is throttling, and a
// command that is slow because it faulted is copy-on-write.

#include "agent/model/records.h"
#include "agent/model/stall_clues.h"

namespace cowbell::agent {

StallRecord explain_stall(const StallClues& clues);

}  // namespace cowbell::agent
