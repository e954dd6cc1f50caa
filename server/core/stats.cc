#include "server/core/stats.h"

namespace cowbell {
namespace {

// Scripts choose their own codes, and each one becomes a line of INFO and a metric's label.
constexpr size_t kMostErrorCodes = 128;

std::string_view code_of_error(std::string_view message) {
  constexpr size_t kLongestCode = 32;
  const std::string_view code = message.substr(0, message.find_first_of(" \r"));
  const bool fit =
      !code.empty() && code.size() <= kLongestCode && code.find_first_of(":,=#") == code.npos;
  return fit ? code : "ERR";
}

}  // namespace

void ServerStats::count_error(std::string_view message) {
  ++error_replies;
  const std::string_view code = code_of_error(message);
  if (const auto known = errors_by_code.find(code); known != errors_by_code.end()) {
    ++known->second;
  } else if (errors_by_code.size() < kMostErrorCodes) {
    errors_by_code.emplace(code, 1);
  }
}

void ServerStats::uncount_error(std::string_view message) {
  const auto known = errors_by_code.find(code_of_error(message));
  if (known == errors_by_code.end() || known->second == 0) return;
  --known->second;
  --error_replies;
}

}  // namespace cowbell
