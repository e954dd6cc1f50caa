#pragma once

#include <cstdint>
#include <string>

#include "server/core/client_link.h"
#include "server/formats/resp/reply.h"

namespace cowbell {

class Principal;
struct KnownCommand;

// The state of one conversation: its database, user, transaction and pending reply.
struct Client {
  enum class Kind : uint8_t {
    kNormal,
    kReplica,  // It follows this server.
    kPrimary,  // This server follows it.
    kScript,
    kLog,  // Replays the AOF.
  };
  enum class Waiting : uint8_t {
    kNo,
    kBlocked,    // Its command has run, and the reply is to come.
    kPostponed,  // Its command has not run, and will be submitted again.
  };
  enum class Closing : uint8_t { kNo, kAfterReply, kNow };
  enum class Replies : uint8_t { kOn, kOff, kSkipNext, kSkipThis };  // CLIENT REPLY.

  // What it sends was accepted elsewhere or earlier, and must be applied whatever the limits.
  bool is_replayed() const { return kind == Kind::kPrimary || kind == Kind::kLog; }
  size_t buffer_bytes() const {
    return reply.buffer().capacity() + queued_bytes + subscription_bytes +
           (link != nullptr ? link->input().capacity() + link->unsent().memory : 0);
  }
  // Replies that its socket has not taken yet.
  size_t output_bytes() const {
    return reply.buffer().size() + (link != nullptr ? link->unsent().bytes : 0);
  }
  void wake() const {
    if (link != nullptr) link->wake();
  }
  void close(Closing how) {
    if (how > closing) closing = how;
    wake();
  }

  Reply reply;
  Kind kind = Kind::kNormal;
  Waiting waiting = Waiting::kNo;
  Closing closing = Closing::kNo;
  Replies replies = Replies::kOn;
  bool needs_conclusion = false;  // Dispatcher::conclude() runs after its next reply.
  bool authenticated = true;
  bool in_multi = false;
  bool interrupted = false;  // By SHUTDOWN NOSAVE, in a script. The rest of its EXEC is not run.
  bool no_evict = false;
  bool no_touch = false;           // CLIENT NO-TOUCH.
  bool is_import_source = false;   // To it, nothing has expired.
  bool follows_redirects = false;  // CLIENT CAPA redirect.
  bool reads_replicas = false;     // READONLY.
  bool is_monitor = false;
  bool may_read_stale = false;  // Whatever replica-serve-stale-data says.
  int database = 0;
  uint32_t subscriptions = 0;       // Channels, patterns and shard channels.
  const Principal* user = nullptr;  // Null for those that access control does not apply to.
  const KnownCommand* last_command = nullptr;
  // The AOF position and the replication offset just after its latest write.
  uint64_t log_position = 0;
  int64_t replication_offset = 0;
  uint64_t errors = 0;      // Replies that were errors, also inside a transaction.
  size_t queued_bytes = 0;  // Held by MULTI and WATCH.
  size_t subscription_bytes = 0;
  uint64_t commands_run = 0;
  uint64_t input_bytes = 0;
  ClientLink* link = nullptr;  // Null for scripts and the log.
  uint64_t id = 0;
  int64_t connected_unix_ms = 0;
  int64_t active_unix_ms = 0;
  std::string name;
  std::string library_name;  // CLIENT SETINFO.
  std::string library_version;
  std::string held_pushes;  // They wait for the end of the reply that is being written.
};

}  // namespace cowbell
