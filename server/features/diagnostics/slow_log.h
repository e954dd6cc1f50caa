#pragma once

// The logs of COMMANDLOG: slow commands, which SLOWLOG also shows, large requests and large
// replies.

#include <array>
#include <cstdint>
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
  enum class Kind : uint8_t { kSlow, kLargeRequest, kLargeReply };

  struct Record {
    int64_t id;
    int64_t unix_seconds;
    int64_t amount;  // Microseconds or bytes.
    std::vector<std::string> words;
    std::string address;
    std::string client_name;
  };

  SlowLog(const Clock& clock, const Config& config, const CommandSettings& settings,
          const CallStack& calls, Hooks& hooks);

  // Newest first.
  const std::deque<Record>& records(Kind kind) const { return logs_[size_t(kind)].records; }
  void clear(Kind kind) { logs_[size_t(kind)].records.clear(); }

 private:
  struct Log {
    const int64_t& threshold;  // Negative means never.
    const int64_t& most_records;
    std::deque<Record> records;
    int64_t next_id = 0;
  };

  void consider(Kind kind, const KnownCommand& command, Arguments words, int64_t amount);

  const Clock& clock_;
  const Config& config_;
  const CommandSettings& settings_;
  const CallStack& calls_;
  std::array<Log, 3> logs_;
};

}  // namespace cowbell
