#include "common/random.h"

#include <cstdlib>

namespace cowbell {

uint64_t secure_random() {
  uint64_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}

std::string secure_random_hex(size_t digits) {
  std::string text(digits, '\0');
  arc4random_buf(text.data(), digits);
  for (char& digit : text) digit = "0123456789abcdef"[digit & 15];
  return text;
}

}  // namespace cowbell
