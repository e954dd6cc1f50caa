#pragma once

#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace cowbell {

struct Error {
  std::string message;  // One line, fit to show to an operator.
  int code = 0;         // errno, when a system call is the cause.
};

template <typename T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

Failure fail(std::string message);
// "<what>: <the text of code>".
Failure fail_errno(std::string_view what, int code);

}  // namespace cowbell

// Returns the error of a Result or Status to the caller.
#define COWBELL_TRY(expression)                 \
  do {                                          \
    if (auto&& tried = (expression); !tried) {  \
      return ::cowbell::Failure(tried.error()); \
    }                                           \
  } while (false)
