#pragma once

#include "server/config/server_settings.h"
#include "server/keyspace/keyspace_settings.h"
#include "server/types/encoding_limits.h"

namespace cowbell {

// Every directive's value. Each layer defines its own part and is given only that.
struct Settings {
  EncodingLimits encoding;
  KeyspaceSettings keyspace;
  NetworkSettings network;
  UpkeepSettings upkeep;
};

}  // namespace cowbell
