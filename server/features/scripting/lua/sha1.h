#pragma once

#include <string>
#include <string_view>

namespace cowbell {

// Twenty bytes.
std::string sha1(std::string_view bytes);
std::string to_hex(std::string_view bytes);

}  // namespace cowbell
