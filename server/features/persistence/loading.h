#pragma once

// Loads stored data while the server goes on answering INFO and the like, and -LOADING to the rest.

#include "server/core/client.h"
#include "server/features/persistence/aof_folder.h"
#include "server/features/persistence/snapshots.h"

namespace cowbell {

class Clients;
class Clock;
class CommandTable;
class Dispatcher;
class Host;
class Info;
class Keyspace;
class Shutdown;
struct LoadStatus;
struct PersistenceSettings;

// Whether a replayed command failed because its key is not what it was when the command first ran,
// as opposed to an error in the command itself, which a newer server may have understood.
bool is_about_the_data(std::string_view error);

class Loading {
 public:
  Loading(const Clock& clock, Host& host, const PersistenceSettings& settings, Keyspace& keyspace,
          LoadStatus& load_status, const CommandTable& commands, Clients& clients,
          const Shutdown& shutdown, Dispatcher& dispatcher, Info& info, FileSystem& files,
          const Snapshots& snapshots);

  // Installs the function libraries too. A failure leaves the keys that came before it, and one
  // whose code is ECANCELED means that the server is stopping.
  Result<rdb::Loaded> load_rdb(ByteSource& source, std::optional<uint64_t> size,
                               rdb::LoadOptions options = {});
  Result<rdb::Loaded> load_rdb_file(const std::string& path, const rdb::LoadOptions& options = {});
  // Repairs a torn end, and returns the size of the files. The AOF must not be taking changes.
  Result<uint64_t> load_aof(aof::Folder& folder);

 private:
  class Scope;

  rdb::LoadOptions with_settings(rdb::LoadOptions options);
  Status progress(uint64_t done, uint64_t total);
  void delay();
  Status apply(Client& client, Arguments words);
  void add_info(Info& info);

  const Clock& clock_;
  Host& host_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  LoadStatus& load_status_;
  const CommandTable& commands_;
  Clients& clients_;
  const Shutdown& shutdown_;
  Dispatcher& dispatcher_;
  FileSystem& files_;
  const Snapshots& snapshots_;
  int64_t started_unix_ms_ = 0;
  int64_t served_us_ = 0;
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
  uint64_t delayed_ = 0;
  uint64_t skipped_commands_ = 0;
  uint64_t last_keys_ = 0;
  uint64_t last_expired_keys_ = 0;
};

}  // namespace cowbell
