#pragma once

#include <span>
#include <string>

#include "server/persistence/output.h"
#include "server/persistence/snapshot_walk.h"

namespace cowbell::aof {

// The commands that rebuild the data: a base under `aof-use-rdb-preamble no`.
void write_as_commands(std::span<const std::string> libraries, SnapshotWalk& walk, Output& output);

}  // namespace cowbell::aof
