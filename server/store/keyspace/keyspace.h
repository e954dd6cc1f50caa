#pragma once

#include <memory>
#include <vector>

#include "server/store/keyspace/access_log.h"
#include "server/store/keyspace/access_stamps.h"
#include "server/store/keyspace/access_tracker.h"
#include "server/store/keyspace/database.h"
#include "server/store/keyspace/keyspace_settings.h"
#include "server/store/keyspace/lazy_free.h"

namespace cowbell {

// Hears of the changes that no command asked for by name. It must not change the keyspace.
class KeyspaceObserver {
 public:
  enum class Reason { kExpired, kEvicted };

  virtual ~KeyspaceObserver() = default;
  virtual void on_created(int database, std::string_view key) = 0;
  // Called just before the key goes.
  virtual void on_dropped(int database, std::string_view key, Reason reason, Freeing freeing) = 0;
  // Called once the fields of a hash have gone, and before the key does if they were its last.
  virtual void on_fields_expired(int /*database*/, std::string_view /*key*/, Arguments /*names*/,
                                 bool /*emptied*/) {}
};

struct KeyspaceStats {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t expired_on_access = 0;
  uint64_t expired_by_sweep = 0;
  uint64_t expired_fields = 0;
  uint64_t expiry_lag_ms = 0;  // Summed over expired keys: from the expiry time to the deletion.
};

// All the databases, and what they share.
class Keyspace {
 public:
  Keyspace(const KeyspaceSettings& settings, const ValueContext& context, Worker& lazy_free_worker);
  ~Keyspace();

  int database_count() const { return static_cast<int>(databases_.size()); }
  Database& database(int number) const { return *databases_[number]; }
  size_t size() const;
  size_t timed_size() const;
  // The heap, less what lazy free is about to return.
  size_t live_bytes() const { return heap().used_bytes() - lazy_free_.pending_bytes(); }

  // Time stands still between calls of set_now_ms(), and so within a command.
  int64_t now_ms() const { return now_ms_; }
  void set_now_ms(int64_t now_ms) {
    now_ms_ = now_ms;
    access_.follow_policy();
  }

  // While a log is replayed nothing is expired, since a later command in it may extend an expiry
  // time.
  void set_replaying(bool replaying) { replaying_ = replaying; }
  bool replaying() const { return replaying_; }
  bool is_expired(const Entry& entry) const { return entry.is_expired(now_ms_) && !replaying_; }

  // On a replica, and while writes are paused, an expired key reads as missing but stays until
  // something takes its place.
  void set_hides_expired_keys(bool hides) { hides_expired_keys_ = hides; }
  void hold_deletions(bool held) { deletions_held_ = held; }
  bool deletions_held() const { return deletions_held_; }
  bool hides_expired_keys() const { return hides_expired_keys_ || deletions_held_; }

  void set_observer(KeyspaceObserver* observer) { observer_ = observer; }
  KeyspaceObserver* observer() const { return observer_; }

  const KeyspaceSettings& settings() const { return settings_; }
  const ValueContext& context() const { return context_; }
  Heap& heap() const { return context_.heap; }
  const AccessTracker& access() const { return access_; }
  AccessTracker& access() { return access_; }
  AccessStamps stamps() const { return AccessStamps(heap()); }
  AccessLog& access_log() { return access_log_; }
  LazyFree& lazy_free() { return lazy_free_; }
  KeyspaceStats& stats() { return stats_; }

 private:
  const KeyspaceSettings& settings_;
  ValueContext context_;
  int64_t now_ms_ = 0;
  bool replaying_ = false;
  bool hides_expired_keys_ = false;
  bool deletions_held_ = false;
  KeyspaceObserver* observer_ = nullptr;
  KeyspaceStats stats_;
  AccessTracker access_;
  AccessLog access_log_;
  LazyFree lazy_free_;
  std::vector<std::unique_ptr<Database>> databases_;
};

}  // namespace cowbell
