#pragma once

#include <cstdint>
#include <string>

#include "server/formats/resp/reply.h"

namespace cowbell {

class User;
struct KnownCommand;

struct LinkFacts {
  std::string address;  // "ip:port", or "path:0" for a Unix socket.
  std::string local_address;
  int descriptor = -1;
  bool is_unix = false;
  bool is_local = false;  // Loopback or a Unix socket.
};

// The other end of a link on which bytes flow that are not requests and replies.
class LinkPeer {
 public:
  virtual ~LinkPeer() = default;
  // Given all input that has not been consumed; returns how much of it now is.
  virtual size_t on_input(std::string_view input) = 0;
};

// The connection behind a client.
class ClientLink {
 public:
  virtual ~ClientLink() = default;
  virtual const LinkFacts& facts() const = 0;
  virtual const Buffer& input() const = 0;
  // Call after changing a client outside its own command. At the end of the turn its output is
  // sent, its requests are taken up again if it is no longer waiting, or it is closed.
  virtual void wake() = 0;
  // Has the loop take another turn once all the output that there is has been sent.
  virtual void turn_when_drained() = 0;
};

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
    return reply.buffer().capacity() + queued_bytes +
           (link != nullptr ? link->input().capacity() : 0);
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
  bool needs_conclusion = false;  // Something is to be done after its next reply; see Dispatcher.
  bool authenticated = true;
  bool in_multi = false;
  bool no_evict = false;
  bool is_monitor = false;
  int database = 0;
  uint32_t subscriptions = 0;  // Channels, patterns and shard channels.
  const User* user = nullptr;  // Null for those that access control does not apply to.
  const KnownCommand* last_command = nullptr;
  // The AOF position and the replication offset just after its latest write.
  uint64_t log_position = 0;
  int64_t replication_offset = 0;
  uint64_t errors = 0;         // Replies that were errors, also inside a transaction.
  size_t queued_bytes = 0;     // Held by MULTI and WATCH.
  ClientLink* link = nullptr;  // Null for scripts and the log.
  uint64_t id = 0;
  int64_t connected_unix_ms = 0;
  int64_t active_unix_ms = 0;
  bool has_spoken = false;  // Set by any input, even an empty line. Whoever asks clears it.
  std::string name;
  std::string held_pushes;  // They wait for the end of the reply that is being written.
};

}  // namespace cowbell
