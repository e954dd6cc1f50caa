#include "server/commands/support/digests.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>

namespace cowbell {

std::string digest_of_string(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::string digest_of_message(Arguments fields) {
  XXH128_hash_t sum{};
  XXH128_hash_t parity{};
  for (size_t i = 0; i < fields.size(); i += 2) {
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{fields[i].size()});
    const std::string pair = std::string(fields[i]).append(length.data(), 8).append(fields[i + 1]);
    const XXH128_hash_t hash = XXH3_128bits(pair.data(), pair.size());
    sum = {sum.low64 + hash.low64, sum.high64 + hash.high64};
    parity = {parity.low64 ^ hash.low64, parity.high64 ^ hash.high64};
  }
  const auto bytes = std::bit_cast<std::array<char, 16>>(XXH128_hash_t{
      sum.low64 ^ std::rotl(parity.high64, 1), sum.high64 ^ std::rotl(parity.low64, 1)});
  return {bytes.data(), bytes.size()};
}

}  // namespace cowbell
