#pragma once

#include <vector>

#include "common/text.h"

namespace cowbell {

class Config;
struct KnownCommand;

// The words, with "(redacted)" in place of any that may be a password.
std::vector<std::string_view> redacted(const Config& config, const KnownCommand& command,
                                       Arguments words);

}  // namespace cowbell
