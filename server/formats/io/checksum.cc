#include "server/formats/io/checksum.h"

#include <isa-l/crc64.h>

namespace cowbell {

uint64_t crc64(uint64_t so_far, std::string_view bytes) {
  if (bytes.empty()) return so_far;
  // ISA-L inverts the register on the way in and out, and Redis does not.
  return ~crc64_jones_refl(~so_far, reinterpret_cast<const unsigned char*>(bytes.data()),
                           bytes.size());
}

}  // namespace cowbell
