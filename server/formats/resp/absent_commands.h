#pragma once

// What Redis 8 and Valkey 9 have and Cowbell does not.

#include <string_view>

namespace cowbell {

// Why a command is not served, such as "arrays", or nothing if the reason is not known. The name is
// in lower case, and "container|name" for a subcommand.
std::string_view why_command_is_absent(std::string_view name);
// Whether an ACL category holds only such commands.
bool is_absent_category(std::string_view name);

}  // namespace cowbell
