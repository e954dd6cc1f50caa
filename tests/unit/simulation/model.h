#pragma once

// What one server has held and what it has promised, judged only from its data and its replies.
//
// The data is one string. Each write is a transaction that appends a token in two halves, so a gap,
// a repeat, half a transaction or a write on top of the wrong past gives a string that the server
// never held.

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

namespace cowbell {

class Model {
 public:
  // Each is an index of the oldest state that a restart may give.
  struct Floors {
    size_t rdb = 0;
    size_t aof_after_kill = 0;
    size_t aof_after_cut = 0;

    size_t after(bool power_cut) const {
      return std::max(rdb, power_cut ? aof_after_cut : aof_after_kill);
    }
  };

  size_t now() const { return held_.size() - 1; }
  const std::string& data() const { return held_.back(); }

  void observe(const std::string& found) {
    // A replica applies several writes at a time, and held what lies between them too.
    for (size_t end = data().size(); found.starts_with(data()) && end < found.size();) {
      end = std::min(found.find(';', end), found.size() - 1) + 1;
      held_.push_back(found.substr(0, end));
    }
    if (found != data()) held_.push_back(found);
  }
  // As a new state, even if it equals the last.
  void restarted_with(const std::string& found) {
    held_.push_back(found);
    unsynced_.clear();
  }
  bool has_held(const std::string& found, size_t floor) const {
    return std::find(held_.begin() + floor, held_.end(), found) != held_.end();
  }
  const std::string& at(size_t index) const { return held_[index]; }

  void acknowledged(size_t state, int64_t now_ms, bool synced) {
    if (!logs) return;
    floors.aof_after_kill = std::max(floors.aof_after_kill, state);
    synced ? logged(state) : unsynced_.push_back({now_ms, state});
  }
  // The disk has done all that it was asked to by now.
  void disk_caught_up(int64_t now_ms) {
    for (; !unsynced_.empty() && now_ms - unsynced_.front().ms >= 1000; unsynced_.pop_front()) {
      logged(unsynced_.front().state);
    }
  }
  void logged(size_t state) {
    if (!logs) return;
    floors.aof_after_kill = std::max(floors.aof_after_kill, state);
    floors.aof_after_cut = std::max(floors.aof_after_cut, state);
  }
  void saved(size_t state) { floors.rdb = std::max(floors.rdb, state); }
  void stop_logging() {
    logs = false;
    floors.aof_after_kill = floors.aof_after_cut = 0;
    unsynced_.clear();
  }

  bool logs = false;  // The AOF's promise holds.
  Floors floors;

 private:
  struct Unsynced {
    int64_t ms;
    size_t state;
  };

  std::vector<std::string> held_{""};
  std::deque<Unsynced> unsynced_;
};

}  // namespace cowbell
