#pragma once

#include <memory>

#include "common/worker.h"

namespace cowbell {

class FileSystem;
class Spawner;

// What persistence takes from the world, and a test replaces.
struct Storage {
  FileSystem& files;
  Spawner& spawner;
  Worker& log_writer;
  Worker& log_syncer;
  Worker& file_worker;  // Swaps manifests and deletes files.
  Worker& watcher;      // Waits for the child, and guards memory meanwhile.
};

// The real disk, fork and threads. It must outlive the server that uses it.
class RealStorage {
 public:
  Storage get() const;

 private:
  std::unique_ptr<Worker> log_writer_ = start_worker_thread("aof-write");
  std::unique_ptr<Worker> log_syncer_ = start_worker_thread("aof-sync");
  std::unique_ptr<Worker> file_worker_ = start_worker_thread("file-worker");
  std::unique_ptr<Worker> watcher_ = start_worker_thread("child-watch");
};

}  // namespace cowbell
