#pragma once

#include <cstdint>
#include <string_view>

namespace cowbell {

// Redis's CRC-64 (Jones), by carry-less multiplication. Start from 0, and pass the result on.
uint64_t crc64(uint64_t so_far, std::string_view bytes);

}  // namespace cowbell
