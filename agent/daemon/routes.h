#pragma once

#include "agent/daemon/http_channel.h"
#include "agent/outputs/exposition.h"

namespace cowbell::agent {

// /metrics, /scrape, /healthz, /api/v1 and the status page. It changes no setting and reads no
// file that the request names.
HttpAnswer answer_request(const Exposition& exposition, const HttpRequest& request);

}  // namespace cowbell::agent
