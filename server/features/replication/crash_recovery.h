#pragma once

// A primary that crashes without an AOF comes back with its last snapshot, while its replicas hold
// later writes, some of which WAIT confirmed. When a service manager restarts it, nobody has had
// time to promote one of them, and a full sync would overwrite them all.
//
// So while such a primary has replicas, a note beside its RDB file names them. A start that finds
// the note serves nobody until it has heard from them, and takes what it lacks from the one that is
// furthest ahead. If that cannot be done and Sentinel watches, it reads as down until Sentinel has
// promoted one.

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "server/config/replication_settings.h"
#include "server/core/observers.h"

namespace cowbell {

class Clock;
class Persistence;
class Replication;
class Shutdown;
struct RecoveryStatus;
struct Replica;
struct RoleStatus;
struct Settings;

inline constexpr std::string_view kSentinelChannel = "__sentinel__:hello";

struct ReplicaNote {
  static std::optional<ReplicaNote> parse(std::string_view text);
  std::string text() const;

  // As History has them.
  std::string id;
  std::string former_id;
  int64_t former_end = -1;
  bool under_sentinel = false;
  std::set<std::string> replicas;  // By name.
};

class CrashRecovery final : CommandObserver {
 public:
  struct Supervision {
    bool by_service_manager = false;
    std::function<bool()> by_sentinel;
  };

  CrashRecovery(const Clock& clock, const Settings& settings, const RoleStatus& role,
                RecoveryStatus& status, CommandObservers& observers, Shutdown& shutdown,
                Persistence& persistence, Replication& replication, Supervision supervision);

  // After the stored data is loaded.
  void start();
  bool is_running() const { return stage_ != Stage::kOver; }
  // A replica asks to go on from `next`.
  void heard_from(const Replica& replica, std::string_view id, int64_t next);
  // Serves with the data that there is.
  void end();
  void tick();

 private:
  enum class Stage { kOver, kListening, kCopying, kAwaitingFailover };

  void after_command(const Client& client, const KnownCommand& command, Arguments words,
                     bool retried) override;
  void enter(Stage stage);
  void listen();
  void copy();
  void give_up(std::string_view why);
  bool is_wanted() const;
  void keep_note();
  void write_note(std::string text);

  const Clock& clock_;
  const Settings& settings_;
  const RoleStatus& role_;
  RecoveryStatus& status_;
  CommandObservers& observers_;
  Persistence& persistence_;
  Replication& replication_;
  Supervision supervision_;

  ReplicaNote note_;
  std::string written_;
  std::string written_path_;
  Stage stage_ = Stage::kOver;
  int64_t entered_ms_ = 0;
  std::set<std::string> heard_;
  int64_t furthest_next_ = 0;  // The first offset that `source_`, or else this server, lacks.
  int64_t copied_offset_ = 0;
  PrimaryAddress source_;
  PrimaryAddress promoted_;
};

}  // namespace cowbell
