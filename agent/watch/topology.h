#pragma once

#include <span>
#include <vector>

#include "agent/model/target_state.h"

namespace cowbell::agent {

// What a cluster node or a Sentinel is asked besides INFO. One poll's INFO decides the next one's.
class TopologyQuestions {
 public:
  static constexpr size_t kMostPrimaries = 256;

  TopologyQuestions() = default;
  explicit TopologyQuestions(const Info& info);
  bool operator==(const TopologyQuestions&) const = default;

  void append_to(std::vector<ServerCommand>& commands) const;
  // `replies` answer those commands, in order. `poll` has its INFO already.
  void take_answers(std::span<const ServerReply> replies, ServerPoll& poll) const;

 private:
  bool is_cluster_ = false;
  std::vector<std::string> primaries_;
};

}  // namespace cowbell::agent
