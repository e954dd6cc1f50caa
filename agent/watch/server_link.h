#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "agent/model/stall_tracker.h"
#include "agent/model/target_state.h"
#include "agent/sources/connection.h"
#include "agent/watch/topology.h"
#include "common/clock.h"

namespace cowbell::agent {

// The agent's questions to one server, each timed. They wait for as long as the connection lives.
class ServerLink {
 public:
  // Called every few milliseconds while the server keeps the agent waiting. False gives up.
  using WhileWaiting = std::function<bool(Exchange&)>;

  ServerLink(std::unique_ptr<Connection> connection, const Clock& clock, int patience_ms,
             WhileWaiting while_waiting)
      : connection_(std::move(connection)),
        clock_(clock),
        patience_ms_(patience_ms),
        while_waiting_(std::move(while_waiting)) {}

  // INFO's clients section, which is empty if the server refuses it.
  Result<Info> heartbeat();
  Result<std::shared_ptr<const ServerPoll>> poll();
  // The timing of the latest question, whether or not it was answered.
  const Exchange& exchange() const { return exchange_; }
  // The latest poll showed that there is more to ask: a changed configuration, a cluster's state.
  bool wants_poll() const { return config_due_us_ == 0 || has_new_questions_; }
  int descriptor() const { return connection_->descriptor(); }
  // One reply a command. Those that the server has refused lately are not sent, and are nil.
  Result<std::vector<ServerReply>> ask(const std::vector<ServerCommand>& commands);

 private:
  Result<ServerReply> await_reply();

  std::unique_ptr<Connection> connection_;
  const Clock& clock_;
  int patience_ms_;
  WhileWaiting while_waiting_;
  Exchange exchange_;
  int64_t commands_run_ = 0;
  std::set<ServerCommand> refused_;
  int64_t forget_refusals_us_ = 0;
  std::shared_ptr<const ServerConfig> config_ = std::make_shared<ServerConfig>();
  int64_t config_due_us_ = 0;
  std::string config_sets_;
  TopologyQuestions topology_;
  bool has_new_questions_ = false;
};

}  // namespace cowbell::agent
