#include "server/features/persistence/storage.h"

#include "server/features/persistence/spawner.h"
#include "server/formats/io/file_system.h"

namespace cowbell {

Storage RealStorage::get() const {
  return {real_file_system(), forking_spawner(), *log_writer_,
          *log_syncer_,       *file_worker_,     *watcher_};
}

}  // namespace cowbell
