#include "agent/model/save_board.h"

#include <algorithm>
#include <cmath>

namespace cowbell::agent {
namespace {

constexpr size_t kMostSpans = 256;
// A save that runs is taken to last until its watcher's next look.
constexpr int64_t kLookAheadMs = 1000;

// By SaveKind.
constexpr std::array<std::string_view, kSaveKindNames.size()> kSavePhrases{
    "a snapshot of ", "an AOF rewrite of ", "a full sync from ", "a save of "};

}  // namespace

void SaveBoard::note(const std::string& target, const SaveRecord& save, int64_t now_unix_ms) {
  const int64_t ended = save.outcome == SaveOutcome::kRunning
                            ? now_unix_ms + kLookAheadMs
                            : save.started_unix_ms + std::llround(save.duration_seconds * 1e3);
  const std::lock_guard lock(mutex_);
  std::erase_if(spans_, [&](const Span& span) {
    return span.target == target && span.ended_unix_ms >= save.started_unix_ms;
  });
  if (spans_.size() == kMostSpans) spans_.pop_front();
  spans_.push_back({target, save.kind, save.started_unix_ms, ended});
}

std::string SaveBoard::coinciding(const std::string& target, const StallRecord& stall) const {
  const int64_t ended = stall.started_unix_ms + std::llround(stall.duration_seconds * 1e3);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(spans_, [&](const Span& span) {
    return span.target != target && span.started_unix_ms <= ended &&
           span.ended_unix_ms >= stall.started_unix_ms;
  });
  return found == spans_.end() ? ""
                               : std::string(kSavePhrases[size_t(found->kind)]) + found->target;
}

}  // namespace cowbell::agent
