#pragma once

// What `cowbell keys` finds out from a server.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/sources/key_samples.h"

namespace cowbell::agent {

struct KeySurvey {
  struct Prefix {
    double keys = 0;
    double bytes = 0;
    std::optional<double> keys_with_ttl;
  };
  struct Key {
    std::string name;
    int database = 0;
    int64_t figure = 0;
  };

  int64_t keys = 0;
  int64_t keys_examined = 0;
  bool complete = true;
  std::map<std::string, Prefix> prefixes;
  std::vector<Key> biggest;  // By bytes. The first is first, here and below.
  std::vector<Key> hottest;
  // The figure of a hot key: "uses_per_second" or "lfu_counter". Empty if the server cannot tell.
  std::string heat;
};

struct SurveyLimits {
  int64_t keys = 0;  // To examine. 0 is the default for the kind of server.
  int prefix_depth = 1;
  size_t listed = 10;
};

Result<KeySurvey> survey_keys(const AskServer& ask, const SurveyLimits& limits);

}  // namespace cowbell::agent
