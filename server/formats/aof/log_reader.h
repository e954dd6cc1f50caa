#pragma once

#include <functional>
#include <optional>

#include "common/text.h"
#include "server/formats/io/input.h"

namespace cowbell::aof {

// What a crash leaves at the end of a log: part of a command or of a transaction, or zeros where
// the file had grown but its blocks had not been written.
struct TornTail {
  uint64_t offset = 0;  // Everything before it is whole, and has been applied.
  std::string what;
};

using Apply = std::function<Status(Arguments)>;

// Reads commands to the end of `input`. Those of a transaction are applied once its EXEC has been
// seen, and without the MULTI and EXEC. Any other damage is a failure that gives the offset.
Result<std::optional<TornTail>> read_commands(Input& input, const Apply& apply);

}  // namespace cowbell::aof
