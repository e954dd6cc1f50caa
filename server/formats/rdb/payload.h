#pragma once

// What DUMP gives and RESTORE takes, and likewise FUNCTION DUMP and FUNCTION RESTORE: RDB records,
// then the version (2) and a CRC-64 (8).

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/result.h"
#include "server/store/types/value.h"

namespace cowbell::rdb {

std::string dump_value(const Value& value, bool compress, bool for_valkey = false);
std::string dump_libraries(std::span<const std::string> sources, bool compress);

struct Payload {
  std::string_view records;
  int version = 0;

  // Nothing if the version or the checksum is wrong.
  static std::optional<Payload> open(std::string_view bytes, bool verify_checksum = true);

  Result<std::unique_ptr<DetachedValue>> value(const ValueContext& context) const;
  Result<std::vector<std::string>> libraries() const;
};

}  // namespace cowbell::rdb
