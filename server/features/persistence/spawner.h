#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "common/result.h"
#include "server/formats/rdb/snapshot_walk.h"

namespace cowbell {

enum class ChildKind { kSave, kRewrite, kSync };

// It runs on a copy of the process, in which no other thread exists. It must not log, call the
// heap, or touch a Buffer that it inherited.
using ChildJob = std::function<Status(SnapshotRunner&)>;

struct ChildProgress {
  uint64_t reports = 0;  // Grows for as long as the child gets anywhere.
  uint64_t keys = 0;
  // How much more parent and child hold together than the parent did at the fork.
  uint64_t private_bytes = 0;
  uint64_t peak_private_bytes = 0;
};

// Any thread may call it, until reap().
class Child {
 public:
  virtual ~Child() = default;
  virtual int pid() const = 0;
  virtual ChildProgress progress() const = 0;
  virtual void kill() = 0;
  // Whether it has ended, after waiting at most that long.
  virtual bool wait_for_end(int milliseconds) = 0;
  // Once, after it has ended: what the job returned, or how the child died.
  virtual Status reap() = 0;
};

class Spawner {
 public:
  virtual ~Spawner() = default;
  // The job is run, or copied with the process, before this returns. The child keeps no
  // descriptors but the standard ones and those in `kept`.
  virtual Result<std::unique_ptr<Child>> spawn(ChildKind kind, std::span<const int> kept,
                                               const ChildJob& job) = 0;
};

Spawner& forking_spawner();

}  // namespace cowbell
