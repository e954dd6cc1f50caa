#pragma once

#include <span>
#include <string>

#include "server/formats/io/output.h"
#include "server/formats/rdb/snapshot_walk.h"

namespace cowbell::aof {

// The commands that rebuild the data: a base under `aof-use-rdb-preamble no`.
void write_as_commands(std::span<const std::string> libraries, SnapshotWalk& walk, Output& output);

}  // namespace cowbell::aof
