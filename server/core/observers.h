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
  // After a client's own command, with all that it ran.
  virtual void after_request(const KnownCommand& /*command*/, Arguments /*words*/,
                             int64_t /*microseconds*/, size_t /*reply_bytes*/) {}
  // For a client with `needs_conclusion`. Returns whether to be called after its next reply too.
  virtual bool after_reply(const Client& /*client*/, std::string_view /*command*/) { return false; }
};

// Sees only now and then a command, so that the others pay for little more than two additions.
class CommandSampler {
 public:
  virtual ~CommandSampler() = default;
  // `grown_bytes` is what a write added to the data. `urgent` has it seen whatever the counts.
  void count(const KnownCommand& command, Arguments words, int database, size_t grown_bytes,
             bool urgent) {
    grown_bytes_ += grown_bytes;
    if (++commands_ >= command_step_ || grown_bytes_ >= byte_step_ || urgent) [[unlikely]] {
      sample(command, words, database);
    }
  }

 protected:
  virtual void sample(const KnownCommand& command, Arguments words, int database) = 0;

  // Since sample() last cleared them, and how many make it run.
  uint64_t commands_ = 0;
  uint64_t command_step_ = 1;
  uint64_t grown_bytes_ = 0;
  uint64_t byte_step_ = 1;
};

class CommandObservers {
 public:
  void set_sampler(CommandSampler* sampler) { sampler_ = sampler; }
  CommandSampler* sampler() const { return sampler_; }
  // Observe only while there is someone to tell: it costs a call for every command.
  void set_observing(CommandObserver& observer, bool observing) {
    std::erase(observers_, &observer);
    if (observing) observers_.push_back(&observer);
  }
  const std::vector<CommandObserver*>& all() const { return observers_; }

 private:
  std::vector<CommandObserver*> observers_;
  CommandSampler* sampler_ = nullptr;
};

class LatencyRecorder {
 public:
  virtual ~LatencyRecorder() = default;
  // Something, such as "expire-cycle", held up the command thread.
  virtual void record(std::string_view event, int64_t microseconds) = 0;
};

}  // namespace cowbell
