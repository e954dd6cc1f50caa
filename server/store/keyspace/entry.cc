#include "server/store/keyspace/entry.h"

#include <algorithm>

namespace cowbell {

Entry::Entry(std::string_view key, Type type, Encoding encoding, size_t payload_size,
             int64_t expires_at, AccessStamp access)
    : access_(access.bits),
      is_frequency_(access.is_frequency),
      timed_(expires_at != kNoExpiry),
      type_(static_cast<uint32_t>(type)),
      encoding_(static_cast<uint32_t>(encoding)),
      key_size_(is_wide(key.size(), payload_size) ? kWide : key.size()),
      payload_size_(payload_size) {
  char* next = const_cast<char*>(tail());
  if (wide()) {
    const std::array sizes{static_cast<uint32_t>(key.size()), static_cast<uint32_t>(payload_size)};
    std::memcpy(next, sizes.data(), sizeof sizes);
    next += sizeof sizes;
  }
  if (next != key.data()) std::copy(key.begin(), key.end(), next);
  if (timed()) std::memcpy(next + key.size() + payload_size, &expires_at, sizeof expires_at);
}

}  // namespace cowbell
