#pragma once

// The servers that follow this one, and the stream that they are sent.

#include <map>
#include <string>
#include <vector>

#include "server/core/change_feed.h"
#include "server/core/client.h"
#include "server/features/replication/full_sync_streaks.h"
#include "server/features/replication/history.h"
#include "server/formats/snapshot.h"

namespace cowbell {

class Clock;
struct Hooks;
struct RoleStatus;
struct ServerStats;
struct Settings;
struct StreamStatus;

struct Replica {
  enum class Stage {
    kIntroducing,  // It has sent REPLCONF, and is still an ordinary client.
    kAwaitingFork,
    kAwaitingFile,
    kReceiving,
    kAwaitingAck,  // It finds the end of a snapshot by its mark, so nothing may follow that yet.
    kOnline,
  };

  bool is_online() const { return stage >= Stage::kAwaitingAck; }
  std::string host() const;
  std::string name() const { return host() + ":" + std::to_string(port); }

  Client* client = nullptr;
  Stage stage = Stage::kIntroducing;
  std::string announced_host;
  int64_t port = 0;
  bool takes_marked_snapshot = false;
  bool takes_new_id = false;
  bool reads_valkey_format = false;
  bool wants_only_snapshot = false;
  SnapshotContent content = SnapshotContent::kAll;
  bool sent_psync = false;
  bool is_recovering_primary = false;  // See CrashRecovery.

  int64_t next = INT64_MAX;  // The first offset that it has not been sent, once it has a place.
  uint64_t file_bytes_sent = 0;
  int64_t acknowledged = 0;
  int64_t synced = -1;   // The offset that its AOF has on disk.
  int64_t heard_ms = 0;  // Its latest ACK or, during a sync, the latest progress.
  uint64_t input_bytes_at_check = 0;
  int64_t not_before_ms = 0;
  int64_t over_soft_limit_since_ms = 0;
};

class Replicas final : public ChangeSink {
 public:
  struct Stats {
    uint64_t full = 0;
    uint64_t partial = 0;
    uint64_t partial_denied = 0;
    uint64_t output_bytes = 0;
  };

  Replicas(const Clock& clock, const Settings& settings, const RoleStatus& role,
           StreamStatus& stream_status, ServerStats& server_stats, Hooks& hooks, History& history);

  // Those that have asked for the stream, oldest first.
  const std::vector<Replica*>& all() const { return following_; }
  Replica& of(Client& client);
  // Answers PSYNC from the backlog if it can.
  bool try_to_continue(Replica& replica, std::string_view id, int64_t next);
  void await_full_sync(Replica& replica);
  void begin_stream(Replica& replica, int64_t next);
  void snapshot_sent(Replica& replica, bool needs_ack);
  void acknowledge(Replica& replica, int64_t offset);
  void drop(Replica& replica, std::string_view why);
  void drop_all(std::string_view why);

  void append(int first_database, int last_database, std::string_view bytes) override;
  // Bytes that need no database, or that come from this server's own primary.
  void send(std::string_view bytes);
  // The database that the stream has selected; -1 has the next write select one.
  int database() const { return database_; }
  void set_database(int database) { database_ = database; }

  size_t count_reaching(int64_t offset) const;
  size_t count_synced(int64_t offset) const;
  // Those heard from within min-replicas-max-lag.
  size_t count_good() const;
  Stats& stats() { return stats_; }
  void tick();
  // Sends what is new, and applies client-output-buffer-limit and min-replicas-to-write.
  void end_turn();
  // Call after moving the history to another offset.
  void publish_offset();

 private:
  void follow(Replica& replica, Replica::Stage stage);
  void forget(Client& client);
  void feed(Replica& replica, size_t most_bytes);
  void keep_within_limit(Replica& replica);
  void left_behind(const Replica& replica, std::string_view why);

  const Clock& clock_;
  const Settings& settings_;
  const RoleStatus& role_;
  StreamStatus& stream_status_;
  ServerStats& server_stats_;
  History& history_;
  std::map<const Client*, Replica> by_client_;
  std::vector<Replica*> following_;
  int database_ = -1;
  Stats stats_;
  FullSyncStreaks streaks_;
  int64_t second_began_ms_ = 0;
  int64_t second_began_offset_ = 0;
  int64_t bytes_per_second_ = 0;
  size_t bytes_this_turn_ = 0;
};

}  // namespace cowbell
