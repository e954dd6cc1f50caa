#include "common/result.h"

#include <system_error>

namespace cowbell {

Failure fail(std::string message) { return Failure(Error{std::move(message)}); }

Failure fail_errno(std::string_view what, int code) {
  return Failure(Error{std::string(what) + ": " + std::generic_category().message(code), code});
}

}  // namespace cowbell
