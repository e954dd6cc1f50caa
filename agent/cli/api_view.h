#pragma once

// What the subcommands that show the agent's API share.

#include <string>
#include <vector>

#include "agent/cli/subcommand.h"
#include "agent/model/record_json.h"

namespace cowbell::agent {

// The list that /api/v1/NAME holds: all of it, or what concerns the target with that name or `url`.
Result<Json> ask_for_list(const Invocation& invocation, const std::string& name,
                          const std::string& url, int64_t limit = -1);

// Of a finding or a target: 2 if it is critical, 1 for a warning, and otherwise 0.
int rank_of(const Json& object);

// A key's value as people read it, or "-" if it is absent.
std::string size_at(const Json& object, const char* key);
std::string duration_at(const Json& object, const char* key);
std::string count_at(const Json& object, const char* key);
std::string text_at(const Json& object, const char* key);
// In the local time zone, to the second.
std::string time_at(const Json& object, const char* key);

// Aligned columns, each line indented by two spaces.
std::string table_text(const std::vector<std::vector<std::string>>& rows);

}  // namespace cowbell::agent
