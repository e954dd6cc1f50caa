#pragma once

#include <string>
#include <string_view>

#include "agent/sources/endpoint.h"

namespace cowbell::agent {

// The file's one line.
Result<std::string> read_password(const std::string& path);

// The password is that of `password_file` or, without one, COWBELL_PASSWORD.
// Fails if any of the files cannot be used.
Result<Endpoint> endpoint_with_credentials(std::string_view url, const std::string& password_file,
                                           const TlsFiles& tls);

}  // namespace cowbell::agent
