#pragma once

// How features follow what the command thread does, without the core knowing of them.

#include <cstdint>
#include <vector>

#include "common/text.h"

namespace cowbell {

struct Client;
struct KnownCommand;

// MONITOR and client-side caching.
class CommandObserver {
 public:
  virtual ~CommandObserver() = default;
  // Before EVAL, FCALL and their variants, and so before the commands that the script runs.
  virtual void before_script(const Client& /*client*/, const KnownCommand& /*command*/,
                             Arguments /*words*/) {}
  // `retried` marks the second run of a command that had blocked.
  virtual void after_command(const Client& client, const KnownCommand& command, Arguments words,
                             bool retried) = 0;
  // For a client with `needs_conclusion`. Returns whether to be called after its next reply too.
  virtual bool after_reply(const Client& /*client*/, std::string_view /*command*/) { return false; }
};

class CommandObservers {
 public:
  // Observe only while there is someone to tell: it costs a call for every command.
  void set_observing(CommandObserver& observer, bool observing) {
    std::erase(observers_, &observer);
    if (observing) observers_.push_back(&observer);
  }
  const std::vector<CommandObserver*>& all() const { return observers_; }

 private:
  std::vector<CommandObserver*> observers_;
};

class LatencyRecorder {
 public:
  virtual ~LatencyRecorder() = default;
  // Something, such as "expire-cycle", held up the command thread.
  virtual void record(std::string_view event, int64_t microseconds) = 0;
};

}  // namespace cowbell
