#pragma once

// Figures that follow from what a server reports.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/model/target_state.h"

namespace cowbell::agent {

// How far a counter rose. Nothing if either poll lacks it, and 0 if it was reset.
std::optional<double> rise(const ServerPoll& before, const ServerPoll& after,
                           std::string_view field);
Activity activity_between(const ServerPoll& before, const ServerPoll& after);
// The mean of one of Activity's rates from `since_unix_ms` on.
std::optional<double> mean_rate(const std::vector<Activity>& history, float Activity::*rate,
                                int64_t since_unix_ms);

// Empty if the server does not tell.
std::string_view setting(const ServerPoll& poll, std::string_view name);

bool child_running(const Info& info);
// As FLUSHALL, turning the AOF off and a replica that leaves do to a child.
bool was_cancelled(const SaveRecord& save, const ServerPoll* after);
std::optional<bool> saves_scheduled(const ServerPoll& poll);
std::optional<double> save_overdue_seconds(const ServerPoll& poll);

double oom_errors(const Info& info);
// Since the server started. Nothing before its first read.
std::optional<double> hit_ratio(const Info& info);
std::optional<int64_t> evictable_keys(const Info& info);
std::optional<double> evictable_ratio(const Info& info);
std::optional<double> memory_used_ratio(const Info& info);

}  // namespace cowbell::agent
