#pragma once

#include <optional>
#include <string>

#include "agent/model/storm_record.h"

namespace cowbell::agent {

// What is known of a storm, in bytes unless the name says otherwise.
struct StormClues {
  double evicted = 0;
  double mean_key = 0;  // Before it.
  bool volatile_policy = false;

  double limit_before = 0;  // 0 is no limit.
  double limit = 0;
  double forced_out_by_limit = 0;
  double backlog_growth = 0;
  double client_output_growth = 0;
  double client_input_growth = 0;
  // What Cowbell charged to the backlog and to clients' buffers together.
  std::optional<double> forced_out_by_overhead;

  double received = 0;  // From clients.
  double sent = 0;
  std::optional<double> written;  // What writes added, where the server samples it.
  double new_keys = 0;
  double new_keys_without_ttl = 0;
  PrefixBytes largest_key;
  std::optional<double> typical_key_growth;  // A factor.
  // Rates of new keys and of received bytes, as multiples of the usual. The greater of the two.
  double write_surge = 0;
};

struct StormVerdict {
  StormCause cause = StormCause::kUnknown;
  std::string evidence;
  bool inferred = false;  // From what else it cannot have been.
};

StormVerdict judge_storm(const StormClues& clues);

}  // namespace cowbell::agent
