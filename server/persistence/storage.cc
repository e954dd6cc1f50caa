#include "server/persistence/storage.h"

#include "server/persistence/child/spawner.h"
#include "server/persistence/file_system.h"

namespace cowbell {

Storage RealStorage::get() const {
  return {real_file_system(), forking_spawner(), *log_writer_, *log_syncer_, *janitor_, *watcher_};
}

}  // namespace cowbell
