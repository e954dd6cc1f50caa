#include "agent/sources/kernel/probes.h"
#include "common/text.h"

namespace cowbell::agent {

Result<ProbeTier> parse_probe_tier(std::string_view name) {
  if (equals_ignoring_case(name, "auto")) return ProbeTier::kAuto;
  if (equals_ignoring_case(name, "function")) return ProbeTier::kFunction;
  if (equals_ignoring_case(name, "kprobe")) return ProbeTier::kKprobe;
  if (equals_ignoring_case(name, "tracepoint")) return ProbeTier::kTracepoint;
  if (equals_ignoring_case(name, "off")) return ProbeTier::kOff;
  return fail("the probe tier is auto, function, kprobe, tracepoint or off, not " + quote(name));
}

}  // namespace cowbell::agent
