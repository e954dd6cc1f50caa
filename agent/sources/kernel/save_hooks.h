#pragma once

#include <cstdint>
#include <set>

#include "agent/sources/kernel/attachments.h"
#include "agent/sources/kernel/shared_maps.h"

namespace cowbell::agent {

// Keeps the probes that every process pays for attached only while a save needs them: from the
// start of a fork until the child has gone and the copying has ended. Not thread-safe.
class SaveHooks {
 public:
  SaveHooks(Attachments& attached, const SharedMaps& maps) : attached_(attached), maps_(maps) {}

  void fork_begun(TargetId target, uint64_t now_ns);
  void fork_ended(TargetId target) { forking_.erase(target); }
  // Call it a few times a second while needs_review().
  void review(uint64_t now_ns);
  bool needs_review() const { return follows_copies_; }

 private:
  uint64_t copies() const;

  Attachments& attached_;
  const SharedMaps& maps_;
  bool follows_copies_ = false;
  bool follows_children_ = false;
  std::set<TargetId> forking_;
  std::set<TargetId> saving_;
  uint64_t fork_begun_ns_ = 0;
  uint64_t child_seen_ns_ = 0;
  uint64_t copy_seen_ns_ = 0;
  uint64_t copies_ = 0;
};

}  // namespace cowbell::agent
