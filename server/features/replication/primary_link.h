#pragma once

// A replica's link to its primary: connecting, asking for the stream, taking a snapshot if it must,
// and starting over when the link breaks.

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "server/config/replication_settings.h"
#include "server/features/persistence/incoming_snapshot.h"
#include "server/features/replication/snapshot_receiver.h"
#include "server/features/replication/stream_applier.h"
#include "server/features/replication/synced_offset.h"

namespace cowbell {

class Clients;
class Clock;
class DataSwap;
class Host;
class InfoText;
class Keyspace;
class Persistence;
struct Hooks;
struct LoadStatus;
struct RoleStatus;
struct ScriptStatus;
struct Settings;
struct WriteLog;

class PrimaryLink final : public LinkPeer {
 public:
  // Told whether the other server agreed to become the primary.
  using HandOverDone = std::function<void(bool accepted)>;

  PrimaryLink(const Clock& clock, Host& host, const Settings& settings, Keyspace& keyspace,
              const WriteLog& write_log, const LoadStatus& load_status,
              const ScriptStatus& script_status, RoleStatus& role, Clients& clients, Hooks& hooks,
              History& history, Replicas& replicas, StreamApplier& applier,
              Persistence& persistence, DataSwap& data_swap);

  // An empty host ends the link. With `hand_over`, the other server is asked to take this one's
  // place as the primary.
  void follow(const PrimaryAddress& address, HandOverDone hand_over = nullptr);
  // Follows a replica of this server, which need not have its own link up. See CrashRecovery.
  void copy_from(const PrimaryAddress& replica, int64_t least_offset);
  const std::string& last_error() const { return last_error_; }
  const PrimaryAddress& address() const { return address_; }
  // It met a command that it could not apply, and waits to be told to follow again.
  bool stopped() const { return stage_ == Stage::kStopped; }
  // As ROLE gives it.
  std::string_view stage_name() const;
  uint64_t input_bytes() const { return input_bytes_; }
  void write_info(InfoText& text) const;

  void tick();
  void end_turn();
  size_t on_input(std::string_view input) override;

 private:
  enum class Stage {
    kIdle,
    kHandshake,
    kAwaitingSnapshot,
    kReceiving,
    kReceived,  // The snapshot is being synced, or the old data kept.
    kLoading,
    kStoring,  // The files do not hold the new data yet.
    kStreaming,
    kStopped
  };
  enum class Expected { kAuth, kPong, kAnything, kRole, kPsync };

  void connect();
  void say(std::initializer_list<std::string_view> words);
  void ask(Expected expected, std::initializer_list<std::string_view> words);
  void ask_for_stream();
  Result<size_t> take(std::string_view input);
  Status take_answer(std::string_view line);
  Status take_psync_answer(std::string_view line);
  Result<size_t> take_stream(std::string_view input);
  void advance_sync();
  void load();
  void fail_sync(std::string why);
  bool has_whole_snapshot() const {
    return stage_ >= Stage::kReceived && stage_ <= Stage::kStoring;
  }
  std::optional<std::string> why_not_following();
  void begin_streaming();
  void acknowledge();
  void break_off(std::string why);
  void disconnect();

  const Clock& clock_;
  Host& host_;
  const Settings& settings_;
  Keyspace& keyspace_;
  const WriteLog& write_log_;
  const LoadStatus& load_status_;
  const ScriptStatus& script_status_;
  RoleStatus& role_;
  Clients& clients_;
  History& history_;
  Replicas& replicas_;
  StreamApplier& applier_;
  Persistence& persistence_;
  DataSwap& data_swap_;
  PrimaryAddress address_;
  HandOverDone hand_over_;
  Stage stage_ = Stage::kIdle;
  Client* client_ = nullptr;
  std::deque<Expected> expected_;
  std::string offered_id_;
  int64_t offered_offset_ = 0;
  bool keeps_old_data_ = false;
  bool source_is_replica_ = false;
  std::optional<int64_t> copies_up_to_;  // Set by copy_from().
  std::optional<SnapshotReceiver> receiver_;
  std::unique_ptr<IncomingSnapshot> snapshot_;

  std::string last_error_;
  int64_t connect_at_ms_ = 0;
  int64_t heard_ms_ = 0;
  int64_t spoke_ms_ = 0;
  std::optional<int64_t> down_since_ms_;
  int failed_syncs_ = 0;
  int64_t up_since_ms_ = 0;
  int64_t log_had_room_ms_ = 0;
  uint64_t input_bytes_ = 0;
  SyncedOffset synced_;
};

}  // namespace cowbell
