#pragma once

// A server's life, cut into windows of equal length. Rules look for the same trouble in several,
// and a trial compares those before a change with those after it.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/model/target_state.h"

namespace cowbell::agent {

struct Window {
  // A signal that could not be measured is absent.
  std::optional<double> find(std::string_view signal) const;
  double operator[](std::string_view signal) const { return find(signal).value_or(0); }

  // On the monotonic clock, which the tool shares with the agent.
  int64_t began_ms = 0;
  int64_t ended_ms = 0;
  std::map<std::string, double, std::less<>> signals;
};

using Windows = std::deque<Window>;  // The oldest first.

class WindowRecorder {
 public:
  static constexpr size_t kKept = 12;

  explicit WindowRecorder(int64_t length_ms) : length_ms_(length_ms) {}

  // Returns whether a window ended.
  bool observe(const std::shared_ptr<const TargetState>& state, int64_t now_ms);
  const Windows& windows() const { return windows_; }

 private:
  int64_t length_ms_;
  int64_t began_ms_ = 0;
  std::shared_ptr<const TargetState> first_;
  int observations_ = 0;
  int unanswered_ = 0;
  Windows windows_;
};

}  // namespace cowbell::agent
