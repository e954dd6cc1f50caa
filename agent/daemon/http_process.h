#pragma once

#include "common/result.h"

namespace cowbell::agent {

// The main function of the process that faces the network. It gives up its privileges, speaks TLS
// and HTTP on one event loop, so that an idle client costs only a descriptor, and passes what it
// accepts to the daemon (http_channel.h). It returns when the daemon has gone.
Status run_http_process();

}  // namespace cowbell::agent
