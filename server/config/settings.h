#pragma once

#include "server/config/admin_settings.h"
#include "server/config/persistence_settings.h"
#include "server/config/placement.h"
#include "server/config/replication_settings.h"
#include "server/config/server_settings.h"
#include "server/store/keyspace/keyspace_settings.h"
#include "server/store/types/encoding_limits.h"

namespace cowbell {

// Every directive's value. Each layer defines its own part and is given only that.
struct Settings {
  EncodingLimits encoding;
  KeyspaceSettings keyspace;
  NetworkSettings network;
  UpkeepSettings upkeep;
  PersistenceSettings persistence;
  ReplicationSettings replication;
  ProcessSettings process;
  PlacementSettings placement;
  SecuritySettings security;
  TlsSettings tls;
  CommandSettings commands;
  ClusterSettings cluster;
};

}  // namespace cowbell
