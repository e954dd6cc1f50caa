#include "server/app/placement.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "common/descriptor.h"
#include "common/log.h"

namespace cowbell {
namespace {

constexpr const char* kOomScoreFile = "/proc/self/oom_score_adj";

bool move_to(const cpu_set_t& cpus) { return sched_setaffinity(0, sizeof cpus, &cpus) == 0; }

void move_or_warn(const CpuList& list, std::string_view directive) {
  if (list.cpus && !move_to(*list.cpus))
    log::warning("Cannot use {} {}: {}", directive, list.text, std::strerror(errno));
}

Status write_oom_score(int64_t score) {
  const std::string text = std::to_string(score);
  const Descriptor file(open(kOomScoreFile, O_WRONLY | O_CLOEXEC));
  if (file && write(file.get(), text.data(), text.size()) > 0) return {};
  return fail_errno("cannot set oom_score_adj to " + text, errno);
}

}  // namespace

Placement::Placement(const PlacementSettings& settings, Spawner& spawner)
    : settings_(settings), spawner_(spawner) {
  sched_getaffinity(0, sizeof cpus_at_start_, &cpus_at_start_);
}

void Placement::move_to_background_cpus() const {
  move_or_warn(settings_.bio_cpulist, "bio-cpulist");
}

void Placement::move_to_server_cpus() const {
  // A child cannot log, so its lists are tried here.
  move_or_warn(settings_.bgsave_cpulist, "bgsave-cpulist");
  move_or_warn(settings_.aof_rewrite_cpulist, "aof-rewrite-cpulist");
  if (settings_.bio_cpulist.cpus || settings_.bgsave_cpulist.cpus ||
      settings_.aof_rewrite_cpulist.cpus) {
    move_to(cpus_at_start_);
  }
  move_or_warn(settings_.server_cpulist, "server-cpulist");
}

int64_t Placement::oom_score(size_t index) const {
  const bool relative = settings_.oom_score_adj == OomScoreMode::kRelative;
  const int64_t base = relative ? original_score_.value_or(0) : 0;
  return std::clamp<int64_t>(base + settings_.oom_score_adj_values[index], -1000, 1000);
}

Status Placement::apply_oom_score() {
  if (settings_.oom_score_adj == OomScoreMode::kNo) {
    const std::optional<int64_t> original = std::exchange(original_score_, std::nullopt);
    return original ? write_oom_score(*original) : Status();
  }
  if (!original_score_) {
    int64_t score = 0;
    if (!(std::ifstream(kOomScoreFile) >> score)) return fail("cannot read oom_score_adj");
    original_score_ = score;
  }
  return write_oom_score(oom_score(is_replica_ ? 1 : 0));
}

void Placement::set_role(bool is_replica) {
  if (std::exchange(is_replica_, is_replica) == is_replica) return;
  if (const Status applied = apply_oom_score(); !applied)
    log::warning("After the change of role: {}", applied.error().message);
}

Result<std::unique_ptr<Child>> Placement::spawn(ChildKind kind, std::span<const int> kept,
                                                const ChildJob& job) {
  return spawner_.spawn(kind, kept, [&](SnapshotRunner& runner) {
    const CpuList& list =
        kind == ChildKind::kRewrite ? settings_.aof_rewrite_cpulist : settings_.bgsave_cpulist;
    // Neither is worth failing a save for.
    if (list.cpus) move_to(*list.cpus);
    if (settings_.oom_score_adj != OomScoreMode::kNo) std::ignore = write_oom_score(oom_score(2));
    return job(runner);
  });
}

}  // namespace cowbell
