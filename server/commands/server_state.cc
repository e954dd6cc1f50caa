#include "server/commands/server_state.h"

namespace cowbell {

void ServerStats::count_error(std::string_view message) {
  // Scripts choose their own codes, and each one becomes a line of INFO and a metric's label.
  constexpr size_t kMostCodes = 128;
  constexpr size_t kLongestCode = 32;
  ++error_replies;
  std::string_view code = message.substr(0, message.find_first_of(" \r"));
  if (code.empty() || code.size() > kLongestCode || code.find_first_of(":,=#") != code.npos) {
    code = "ERR";
  }
  if (const auto known = errors_by_code.find(code); known != errors_by_code.end()) {
    ++known->second;
  } else if (errors_by_code.size() < kMostCodes) {
    errors_by_code.emplace(code, 1);
  }
}

}  // namespace cowbell
