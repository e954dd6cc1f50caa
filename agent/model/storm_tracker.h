#pragma once

// Finds eviction storms in a server's polls. A full cache evicts all the time, so a storm is
// eviction well above the server's usual rate that takes a noticeable share of its keys.

#include <deque>
#include <memory>
#include <optional>

#include "agent/model/storm_causes.h"
#include "agent/model/storm_witnesses.h"
#include "agent/model/target_state.h"

namespace cowbell::agent {

class StormTracker {
 public:
  using Poll = std::shared_ptr<const ServerPoll>;

  StormTracker(std::string target, int prefix_depth)
      : target_(std::move(target)), prefix_depth_(prefix_depth) {}

  // Whether this poll, the next, would begin a storm or belong to one.
  bool is_stormy(const ServerPoll& poll) const;
  // Each returns a storm that has ended.
  std::optional<StormRecord> polled(const Poll& poll, const StormSamples& samples);
  std::optional<StormRecord> server_lost();
  std::optional<StormRecord> ongoing() const;

 private:
  // What happened between two polls.
  struct Interval {
    double seconds = 0;
    double evicted = 0;
    double new_keys = 0;
    double received_bytes = 0;
    double hits = 0;
    double misses = 0;
  };
  struct OpenStorm {
    Poll lead;    // The poll ahead of `before`: what sets a storm off may show a moment earlier.
    Poll before;  // The last calm one.
    Poll last;    // The last that showed it.
    StormWitnesses witnesses;
    std::deque<Interval> intervals;
    double peak_backlog_bytes = 0;
    double peak_output_bytes = 0;
  };

  static Interval between(const ServerPoll& before, const ServerPoll& after);
  bool follows_on(const ServerPoll& poll) const;
  bool is_surge(const ServerPoll& poll) const;
  std::optional<double> usual_rate(double Interval::*count) const;
  std::optional<double> recent_hit_ratio() const;
  StormClues clues_to(const OpenStorm& storm) const;
  std::optional<StormRecord> end_storm();

  std::string target_;
  int prefix_depth_;
  Poll lead_;
  Poll previous_;
  std::deque<Interval> calm_;
  StormSamples calm_samples_;
  std::optional<OpenStorm> open_;
};

}  // namespace cowbell::agent
