#pragma once

// The parts of a save's record that come from the probes.

#include <cstdint>
#include <optional>

#include "agent/model/records.h"
#include "agent/sources/kernel/events.h"
#include "agent/sources/kernel/figures.h"

namespace cowbell::agent {

// `throttled_us`: for how long the cgroup was throttled since a moment before the fork.
SaveRecord record_of_fork(const ForkEvent& fork, std::optional<int64_t> throttled_us);

CopyTotals totals_of(const KernelFigures& kernel);
// A figure that `measured` lacks stays absent.
void take_totals(SaveRecord& record, const CopyTotals& at_fork, const CopyTotals& totals,
                 const KernelFigures& measured);
// Makes absent what the probes came too late to measure, which would otherwise read as 0.
void drop_unseen(SaveRecord& record, const ChildExitEvent& exit);
// Keeps the points about evenly spaced, however long the save runs.
void extend_curve(SaveRecord& record, bool last);

void take_wait_status(SaveRecord& record, int wait_status);

}  // namespace cowbell::agent
