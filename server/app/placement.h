#pragma once

// Applies the CPU lists and oom-score-adj to the server's threads and children.

#include <optional>

#include "server/config/placement.h"
#include "server/features/persistence/spawner.h"

namespace cowbell {

// As a Spawner, it places each child before the child's job runs.
class Placement final : public Spawner {
 public:
  Placement(const PlacementSettings& settings, Spawner& spawner);

  // A thread starts on its creator's CPUs, so each of these is called before starting threads of
  // that kind. A list that has none of the CPUs that the process may use is logged and ignored.
  void move_to_background_cpus() const;
  void move_to_server_cpus() const;

  // After a change of the settings.
  Status apply_oom_score();
  // Cheap while the role stays the same.
  void set_role(bool is_replica);

  Result<std::unique_ptr<Child>> spawn(ChildKind kind, std::span<const int> kept,
                                       const ChildJob& job) override;

 private:
  int64_t oom_score(size_t index) const;

  const PlacementSettings& settings_;
  Spawner& spawner_;
  cpu_set_t cpus_at_start_{};
  std::optional<int64_t> original_score_;  // Known while oom-score-adj is on.
  bool is_replica_ = false;
};

}  // namespace cowbell
