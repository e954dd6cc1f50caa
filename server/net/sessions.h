#pragma once

// Owns every session, and keeps their buffers within one budget.

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "server/config/server_settings.h"
#include "server/net/io_threads.h"
#include "server/net/request_runner.h"
#include "server/net/session.h"

namespace cowbell {

class Sessions {
 public:
  // What one session needs only while it is being served. A long script has others served from
  // inside it, so there may be several.
  struct Workspace {
    Buffer input;
    std::vector<std::string_view> words;
  };
  struct Return {
    Sessions* to;
    void operator()(Workspace* workspace) const;
  };
  using Loan = std::unique_ptr<Workspace, Return>;

  // A replica's limit also covers what waits for its full sync, which only replication knows.
  static constexpr OutputLimit kLimitedByReplication{};

  Sessions(const SessionParts& parts, Poller& poller, IoThreads& io_threads);
  ~Sessions();

  // Turns the client away if there are too many.
  void admit(std::unique_ptr<Transport> transport, LinkFacts facts);
  Client& add(std::unique_ptr<Transport> transport, LinkFacts facts, LinkPeer* peer);

  // Serves what the I/O threads have read. Call it after each poll.
  void collect();
  // These two end a turn. flush() returns whether another is needed at once.
  void resume();
  bool flush();
  // Called `hz` times a second; see Session::inspect.
  void inspect_some(int64_t hz);

  const SessionParts& parts() const { return parts_; }
  Poller& poller() const { return poller_; }
  RequestRunner& runner() { return runner_; }
  Loan borrow();
  void list(Session& session);
  void ask_for_turn() { wants_turn_ = true; }
  void keep_within_budget();
  // The bound on one client's output where no directive sets one.
  size_t largest_reply() const { return largest_reply_; }

 private:
  Session* find(const IoReport& report) const;
  void remove(Session& session);

  const SessionParts parts_;
  Poller& poller_;
  IoThreads& io_threads_;
  RequestRunner runner_;
  std::map<uint64_t, std::unique_ptr<Session>> by_id_;
  std::vector<Session*> by_descriptor_;
  std::deque<Session*> listed_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  uint64_t last_inspected_ = 0;
  size_t largest_reply_;
  bool wants_turn_ = false;
};

}  // namespace cowbell
