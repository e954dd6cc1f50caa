#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/text.h"
#include "server/core/services.h"

namespace cowbell {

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

  explicit SlowLog(Services& services);

  // Keeps it if it took at least slowlog-log-slower-than.
  void consider(const KnownCommand& command, Arguments words, int64_t microseconds);
  // Newest first.
  const std::deque<Record>& records() const { return records_; }
  void clear() { records_.clear(); }

 private:
  Services& services_;
  std::deque<Record> records_;
  int64_t next_id_ = 0;
};

}  // namespace cowbell
