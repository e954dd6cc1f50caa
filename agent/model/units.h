#pragma once

// Figures as people read them.

#include <string>
#include <string_view>

namespace cowbell::agent {

// Such as "312 MB", where a MB is 2^20 bytes, as in redis.conf.
std::string size_text(double bytes);
// Such as "2.4 ms" or "3.0 min".
std::string duration_text(double seconds);
// At most `limit` characters of printable ASCII, so that a server's text cannot drive a terminal.
std::string plain_text(std::string_view text, size_t limit);

}  // namespace cowbell::agent
