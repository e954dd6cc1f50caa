#pragma once

// What the tuner did and means to do, in FOLDER/tuning.json. A change is on disk before it is
// made, so whoever comes next can undo it. The agent and `cowbell tune undo` share the file.

#include <array>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "agent/tuner/knobs.h"
#include "common/descriptor.h"

namespace cowbell::agent {

enum class ChangeState : uint8_t {
  // The new value may be in force.
  kTrial,
  kKept,
  kReverting,
  kUndoing,
  // It is not the tuner's any more.
  kReverted,
  kUndone,
  kInterrupted,
  kRefused,
  kStoodBack,
  kLapsed,
};
inline constexpr std::array<std::string_view, 10> kChangeStateNames{
    "trial",  "kept",        "reverting", "undoing",    "reverted",
    "undone", "interrupted", "refused",   "stood_back", "lapsed"};
inline std::string_view name_of(ChangeState state) { return kChangeStateNames[size_t(state)]; }

struct Change {
  bool is_open() const { return state <= ChangeState::kUndoing; }
  bool is_unsettled() const { return is_open() && state != ChangeState::kKept; }
  bool concerns(const Knob& other, const std::string& other_target) const {
    return knob == &other && target == other_target;
  }
  // Such as "hz 10 -> 50 on redis://127.0.0.1:6379".
  std::string summary() const;

  int64_t id = 0;
  const Knob* knob = nullptr;
  std::string target;  // Empty for the host.
  std::string instance;
  std::string from;
  std::string to;
  std::string evidence;
  ChangeState state = ChangeState::kTrial;
  std::string outcome;
  bool persisted = false;
  int64_t began_unix_ms = 0;
  int64_t updated_unix_ms = 0;
};

void to_json(nlohmann::json& json, const Change& change);

class Journal {
 public:
  static constexpr size_t kMostClosedChanges = 200;

  explicit Journal(std::string folder) : folder_(std::move(folder)) {}

  // A missing file is an empty journal. A damaged one is an error, and is left as it is.
  Status load();
  // Takes the right to write, for as long as the result lives, and loads. EWOULDBLOCK if it is
  // taken and `wait` is false.
  Result<Descriptor> lock(bool wait);
  // Replaces the change with that id, or adds one whose id is 0. Returns the id. Needs the lock.
  Result<int64_t> record(Change change);

  // The oldest first.
  const std::vector<Change>& changes() const { return changes_; }
  const Change* find(int64_t id) const;
  const Change* latest(const Knob& knob, const std::string& target) const;
  const std::string& folder() const { return folder_; }
  std::string path() const;

 private:
  std::string folder_;
  std::string text_;  // What `changes_` was parsed from.
  std::vector<Change> changes_;
};

}  // namespace cowbell::agent
