#pragma once

#include <string>

#include "server/core/services.h"

namespace cowbell {

struct Client;

// Its line of CLIENT LIST, without the line break.
std::string describe_client(const Services& services, const Client& client);
// Refuses a name that would break that line.
std::string_view to_client_name(std::string_view word);

}  // namespace cowbell
