#pragma once

#include <string_view>

#include "common/result.h"
#include "common/text.h"

namespace cowbell {

// The server, as one run of a script sees it.
class ScriptHost {
 public:
  virtual ~ScriptHost() = default;
  // Returns the reply in RESP, which lasts until the next call.
  virtual std::string_view run_command(Arguments words) = 0;
  // Whether the caller's user may run a command. Fails if there is no such command.
  virtual Result<bool> permits(Arguments words) = 0;
  virtual bool resp3() const = 0;
  virtual void set_resp3(bool resp3) = 0;
  // Where the effects of later commands go.
  virtual void set_outlets(bool log, bool replicas) = 0;
  // Called often. Returns the error that is to end the script, or nothing.
  virtual std::string_view check_in() = 0;
};

}  // namespace cowbell
