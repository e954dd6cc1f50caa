#pragma once

// Hashes that clients and files carry from server to server, and so must equal Redis's.

#include <string>

#include "common/text.h"

namespace cowbell {

// What DIGEST gives: XXH3's 64 bits, in hexadecimal.
std::string digest_of_string(std::string_view bytes);
// The 16 bytes by which XADD IDMPAUTO knows an entry's names and values, in any order.
std::string digest_of_message(Arguments fields);

}  // namespace cowbell
