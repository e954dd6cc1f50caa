#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/text.h"

namespace cowbell {

class Clock;
class Config;
struct CallStack;
struct CommandSettings;
struct Hooks;
struct KnownCommand;

class SlowLog {
 public:
  struct Record {
    int64_t id;
    int64_t unix_seconds;
    int64_t microseconds;
    std::vector<std::string> words;
    std::string address;
    std::string client_name;
  };

  SlowLog(const Clock& clock, const Config& config, const CommandSettings& settings,
          const CallStack& calls, Hooks& hooks);

  // Newest first.
  const std::deque<Record>& records() const { return records_; }
  void clear() { records_.clear(); }

 private:
  // Keeps it if it took at least slowlog-log-slower-than.
  void consider(const KnownCommand& command, Arguments words, int64_t microseconds);

  const Clock& clock_;
  const Config& config_;
  const CommandSettings& settings_;
  const CallStack& calls_;
  std::deque<Record> records_;
  int64_t next_id_ = 0;
};

}  // namespace cowbell
