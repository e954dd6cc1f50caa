#pragma once

// Owns every connection, and keeps their buffers within one budget.

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "server/config/server_settings.h"
#include "server/net/connection.h"

namespace cowbell {

class Connections {
 public:
  // What one connection needs only while it is being served. A long script has others served from
  // inside it, so there may be several.
  struct Workspace {
    Buffer input;
    std::vector<std::string_view> words;
  };
  struct Return {
    Connections* to;
    void operator()(Workspace* workspace) const;
  };
  using Loan = std::unique_ptr<Workspace, Return>;

  // A replica's limit also covers what waits for its full sync, which only replication knows.
  static constexpr OutputLimit kLimitedByReplication{};

  Connections(const ConnectionParts& parts, Poller& poller);
  ~Connections();

  // Turns the client away if there are too many.
  void admit(std::unique_ptr<Transport> transport, LinkFacts facts);
  Client& add(std::unique_ptr<Transport> transport, LinkFacts facts, LinkPeer* peer);

  // These two end a turn. flush() returns whether another is needed at once.
  void resume();
  bool flush();
  // Called `hz` times a second; see Connection::inspect.
  void inspect_some(int64_t hz);

  const ConnectionParts& parts() const { return parts_; }
  Poller& poller() const { return poller_; }
  Loan borrow();
  void list(Connection& connection);
  void ask_for_turn() { wants_turn_ = true; }
  void keep_within_budget();
  // The bound on one client's output where no directive sets one.
  size_t largest_reply() const { return largest_reply_; }

 private:
  const ConnectionParts parts_;
  Poller& poller_;
  std::map<uint64_t, std::unique_ptr<Connection>> by_id_;
  std::deque<Connection*> listed_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  uint64_t last_inspected_ = 0;
  size_t largest_reply_;
  bool wants_turn_ = false;
};

}  // namespace cowbell
