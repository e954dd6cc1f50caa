#pragma once

#include <string_view>

#include "server/store/types/value.h"

namespace cowbell {

// As OBJECT ENCODING gives it: the name that Redis 7.0 has for such a value.
std::string_view encoding_name(const Value& value);

}  // namespace cowbell
