#pragma once

// The one forked child that a server may have, whether it saves, rewrites the AOF or feeds
// replicas. The slot freezes the heap for it, and ends it if memory runs short or it stalls.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/features/persistence/spawner.h"
#include "server/features/persistence/storage.h"

namespace cowbell {

class Clock;
class Host;
class HugePages;
class Info;
class Keyspace;
struct Hooks;
struct PersistenceSettings;

struct ChildEnd {
  enum class How {
    kSucceeded,
    kFailed,
    kAbandoned,  // By the memory guard, or for making no progress.
    kCancelled,
  };

  How how = How::kSucceeded;
  std::string reason;
  int64_t seconds = 0;
  uint64_t private_bytes = 0;  // At their peak.

  bool succeeded() const { return how == How::kSucceeded; }
};

class ChildSlot {
 public:
  using Done = std::function<void(const ChildEnd&)>;

  ChildSlot(const Clock& clock, Host& host, const std::string& kernel_root,
            const PersistenceSettings& settings, Keyspace& keyspace, HugePages& huge_pages,
            Hooks& hooks, Info& info, const Storage& storage);
  ~ChildSlot();

  bool busy() const { return running_ != nullptr; }
  bool runs(ChildKind kind) const;
  // -1 unless that kind runs.
  int64_t running_seconds(ChildKind kind) const;

  // Requires that it is not busy. Unless this fails, `done` is called exactly once, on the command
  // thread, when the child is gone and the slot is free. The child keeps the descriptors `kept`.
  Status start(ChildKind kind, std::span<const int> kept, const ChildJob& job, Done done);
  // Kills the child if it is of that kind. The slot stays busy until `done` has been called.
  void cancel(ChildKind kind);
  // The same, but it waits, and so has called `done` when it returns.
  void cancel_and_wait(ChildKind kind);
  // Waits for a child that has been cancelled already.
  void wait_if_cancelled();
  // Calls `done` if the child has ended.
  void poll();
  // Abandons a child that has stalled.
  void check_progress();

 private:
  struct Running;

  void watch(Running& running, const std::string& kernel_root, bool guard_memory) const;
  void add_info(Info& info);

  const Clock& clock_;
  Host& host_;
  const std::string& kernel_root_;
  const PersistenceSettings& settings_;
  Keyspace& keyspace_;
  HugePages& huge_pages_;
  Storage storage_;
  std::shared_ptr<Running> running_;
  uint64_t forks_ = 0;
  int64_t latest_fork_us_ = 0;
  uint64_t fork_failures_ = 0;
  int last_fork_errno_ = 0;
  uint64_t abandoned_ = 0;
  std::string last_abandon_reason_;
};

}  // namespace cowbell
