#pragma once

// What INFO tells of a server's saves, in the ways of each product and version.

#include "agent/model/target_state.h"

namespace cowbell::agent {

// The kind of a save that began between two polls. `running`: it outlived the second.
SaveKind classify_save(const ServerPoll* before, const ServerPoll& after, bool running);
// Valkey can save on a thread. `running`: of the present save, and otherwise of the last.
bool is_forkless(const Info& info, bool running);
// How many saves began between two polls, with a fork and without one.
int forks_between(const ServerPoll& before, const ServerPoll& after);
int forkless_saves_between(const ServerPoll& before, const ServerPoll& after);

}  // namespace cowbell::agent
