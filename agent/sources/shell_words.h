#pragma once

// For the commands that the agent advises.

#include <string>

#include "agent/sources/endpoint.h"

namespace cowbell::agent {

// Quoted if a shell would not take it as it is.
std::string shell_word(const std::string& word);
// The options with which cowbell-agent or `cowbell keys` reaches that server. They name a
// password's file, never the password.
std::string target_options(const Endpoint& endpoint);

}  // namespace cowbell::agent
