#pragma once

#include <functional>
#include <optional>
#include <span>

#include "server/formats/io/input.h"
#include "server/formats/rdb/format.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell::rdb {

struct LoadOptions {
  // Where the keys go, by number. If empty, to the keyspace's own databases.
  std::span<Database* const> databases;
  // For a replica and an AOF's base, where what follows may still extend an expiry time.
  bool keep_expired = false;
  // The same for a file that records a place in a replication stream. Replicas that go on from that
  // place have to be told of each key that expires.
  bool keep_expired_if_replicated = false;
  bool verify_checksum = true;
  // Otherwise a key that already exists is an error.
  bool overwrite = false;
  // Builds and checks each value, but keeps only the key.
  bool keys_only = false;
  // Called after each key, if set.
  std::function<void()> after_key;
  // If set, a key of a type that Cowbell lacks is shown to it and passed over. Otherwise it is an
  // error.
  std::function<void(std::string_view type, std::string_view key, int database)> on_foreign_key;
};

struct Loaded {
  int version = 0;
  AuxFields aux;
  // The source of each function library, for the caller to install.
  std::vector<std::string> libraries;
  // The modules whose auxiliary data, which belongs to no key, was passed over.
  std::vector<std::string> modules;
  uint64_t bytes = 0;
  uint64_t keys = 0;
  uint64_t expired_keys = 0;  // Left out.
  uint64_t empty_keys = 0;    // Left out.
  bool checksummed = false;

  std::optional<std::string_view> find_aux(std::string_view name) const;
};

bool begins_like_rdb(std::string_view bytes);

// Reads one RDB from the start of `input`, and leaves it just after the checksum. A failure gives
// the offset and the key, and leaves the keys before it in place. Expired keys are judged by the
// keyspace's time.
Result<Loaded> load(Input& input, Keyspace& keyspace, const LoadOptions& options = {});

}  // namespace cowbell::rdb
