#pragma once

// Finds the stretches in which writers wait out a pause while the agent's questions are answered.
//
// Such writers count as blocked clients, and so do those that wait for data, as in BLPOP. Only
// Valkey says whether a pause is on. For the others, every sign of the second kind is used.

#include <memory>
#include <optional>
#include <string>

#include "agent/model/target_state.h"

namespace cowbell::agent {

class WritePauses {
 public:
  // More clients were blocked than before. It was a pause if one was seen, or was asked for since
  // `before`.
  struct Span {
    int64_t started_us = 0;
    int64_t ended_us = 0;
    std::shared_ptr<const ServerPoll> before;
    std::string pause;  // If one was seen to be on meanwhile, as pause_between() names it.
  };

  // Each returns the span that has ended, if one has. `info` shows how things stood at `at_us`, and
  // `before` is a poll from a while earlier, since writers may come well after their pause began.
  std::optional<Span> answered(const Info& info, int64_t at_us,
                               const std::shared_ptr<const ServerPoll>& before);
  // Comes after answered() has had the poll's own answer.
  std::optional<Span> polled(const ServerPoll& previous, const ServerPoll& poll);

 private:
  bool is_no_pause(const ServerPoll& previous, const ServerPoll& poll) const;

  // At the latest answer.
  std::optional<int64_t> blocked_;
  std::optional<int64_t> blocking_keys_;

  std::optional<Span> open_;  // Its end is where the most clients were let go so far.
  int64_t usually_blocked_ = 0;
  int64_t most_let_go_ = 0;
  bool was_polled_ = false;  // Since it opened. Its start is an estimate, and so cannot tell.
};

}  // namespace cowbell::agent
