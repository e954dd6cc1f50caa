#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/sources/endpoint.h"
#include "agent/tuner/knobs.h"

namespace cowbell::agent {

struct KnobValue {
  std::string text;
  // The boot or the server's run that holds the value. It tells a restart from a change by hand.
  std::string instance;
};

// The live values of host and server knobs. `target` is empty for the host's.
class KnobValues {
 public:
  virtual ~KnobValues() = default;
  virtual Result<KnobValue> read(const Knob& knob, const std::string& target) = 0;
  // After ETIMEDOUT the value may yet change.
  virtual Status write(const Knob& knob, const std::string& target, const std::string& value) = 0;
  // A CONFIG REWRITE may have saved `value`, which is no longer in force. If so, rewrites again.
  virtual Status remove_from_config_file(const Knob& knob, const std::string& target,
                                         const std::string& value) = 0;
  // Does split_heap() to that run of a server, if this kernel needs it and the run has not ended.
  virtual Status split_heap(const std::string& target, const std::string& instance,
                            const std::function<bool(int64_t)>& rest) = 0;
};

class LiveKnobValues final : public KnobValues {
 public:
  // Where the target of that name may be reached. ESRCH if it was discovered, and has gone.
  using Locate = std::function<Result<std::vector<Endpoint>>(const std::string&)>;

  LiveKnobValues(std::string root, Locate locate)
      : root_(std::move(root)), locate_(std::move(locate)) {}

  Result<KnobValue> read(const Knob& knob, const std::string& target) override;
  Status write(const Knob& knob, const std::string& target, const std::string& value) override;
  Status remove_from_config_file(const Knob& knob, const std::string& target,
                                 const std::string& value) override;
  Status split_heap(const std::string& target, const std::string& instance,
                    const std::function<bool(int64_t)>& rest) override;

 private:
  std::string root_;
  Locate locate_;
};

// The CONFIG SET that an operator would type, quoted for a shell.
std::string server_command(const Endpoint& endpoint, const Knob& knob, const std::string& value);

}  // namespace cowbell::agent
