#pragma once

#include <cstdint>
#include <deque>

#include "server/core/status.h"

namespace cowbell {

// How much of its primary's stream a replica has synced to its AOF, for WAITAOF there.
class SyncedOffset {
 public:
  // -1 for none.
  int64_t offset() const { return synced_; }

  // Call after each turn, with the offset that has been applied. Returns whether further writes
  // have been synced.
  bool follow(int64_t applied, const WriteLog& log) {
    constexpr size_t kMostMarks = 1024;
    if (!log.synced) {
      *this = {};
      return false;
    }
    if (!marks_.empty() && (marks_.back().position == log.appended || marks_.size() == kMostMarks))
      marks_.pop_back();
    marks_.push_back({log.appended, applied});
    const uint64_t before = position_;
    const bool had_none = synced_ < 0;
    for (; !marks_.empty() && marks_.front().position <= *log.synced; marks_.pop_front()) {
      position_ = marks_.front().position;
      synced_ = marks_.front().offset;
    }
    return position_ != before || (had_none && synced_ >= 0);
  }

 private:
  struct Mark {
    uint64_t position;  // In the AOF.
    int64_t offset;
  };

  std::deque<Mark> marks_;
  uint64_t position_ = 0;
  int64_t synced_ = -1;
};

}  // namespace cowbell
