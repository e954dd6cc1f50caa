#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell::agent {

// The subcommand or option that `typed` most likely stands for, if any is close. Letter case and
// leading dashes are ignored.
std::optional<std::string> likely_meant(std::string_view typed,
                                        const std::vector<std::string>& names);

}  // namespace cowbell::agent
