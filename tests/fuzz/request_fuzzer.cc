// The first byte chooses the limits and how the rest is cut into packets.

#include <algorithm>
#include <string>
#include <vector>

#include "server/formats/resp/reply.h"
#include "server/formats/resp/request_reader.h"
#include "tests/fuzz/require.h"

namespace cowbell {
namespace {

struct Reading {
  std::vector<std::vector<std::string>> requests;
  std::string error;
};

Reading read_in_packets(std::string_view input, size_t packet, const RequestLimits& limits) {
  using enum RequestReader::Outcome;
  Reading reading;
  RequestReader reader;
  size_t start = 0;
  for (size_t end = std::min(packet, input.size()); start < input.size();) {
    // A copy of the exact size, so that reading past what has arrived is caught.
    const std::vector<char> arrived(input.begin() + start, input.begin() + end);
    std::vector<std::string_view> words;
    const RequestReader::Step step =
        arrived.empty() ? RequestReader::Step{kIncomplete}
                        : reader.read({arrived.data(), arrived.size()}, limits, words);
    if (step.outcome == kError) {
      reading.error = reader.error();
      break;
    }
    if (step.outcome == kIncomplete) {
      if (end == input.size()) break;
      end = std::min(end + packet, input.size());
      continue;
    }
    require(step.consumed > 0 && step.consumed <= arrived.size(),
            "a request consumes bytes that have arrived");
    reading.requests.emplace_back(words.begin(), words.end());
    start += step.consumed;
  }
  return reading;
}

}  // namespace
}  // namespace cowbell

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cowbell;
  if (size == 0) return 0;
  const RequestLimits limits{.authenticated = (data[0] & 1) != 0};
  const std::string_view input(reinterpret_cast<const char*>(data) + 1, size - 1);
  const Reading whole = read_in_packets(input, input.size(), limits);
  const Reading cut = read_in_packets(input, data[0] / 2 + 1, limits);
  require(whole.requests == cut.requests && whole.error == cut.error,
          "packet boundaries do not matter");

  Buffer written;
  for (const std::vector<std::string>& request : whole.requests) {
    append_command(written, std::vector<std::string_view>(request.begin(), request.end()));
  }
  require(read_in_packets(written.view(), written.size(), {}).requests == whole.requests,
          "requests that are written out read back the same");
  return 0;
}
