#pragma once

#include <string>

#include "server/core/dispatcher.h"

namespace cowbell {

enum class Verdict { kAdmitted, kRefused, kPostponed };

// Whether a request may run now. The checks come in Redis's order, which decides the error that a
// client sees when several apply. Evicts if memory is over the limit.
Verdict admit(Services& services, Client& client, const Request& request, std::string& error);

}  // namespace cowbell
