#include "agent/model/units.h"

#include <fmt/core.h>

namespace cowbell::agent {
namespace {

std::string with_unit(double value, std::string_view unit) {
  return fmt::format("{:.{}f} {}", value, value < 9.95 ? 1 : 0, unit);
}

}  // namespace

std::string size_text(double bytes) {
  if (bytes < 0x1p10) return fmt::format("{:.0f} B", bytes);
  if (bytes < 0x1p20) return with_unit(bytes / 0x1p10, "kB");
  if (bytes < 0x1p30) return with_unit(bytes / 0x1p20, "MB");
  return with_unit(bytes / 0x1p30, "GB");
}

std::string duration_text(double seconds) {
  if (seconds == 0) return "0 ms";
  if (seconds < 1e-3) return with_unit(seconds * 1e6, "us");
  if (seconds < 1) return with_unit(seconds * 1e3, "ms");
  if (seconds < 120) return with_unit(seconds, "s");
  if (seconds < 7200) return with_unit(seconds / 60, "min");
  return with_unit(seconds / 3600, "h");
}

std::string plain_text(std::string_view text, size_t limit) {
  std::string plain(text.substr(0, limit));
  for (char& character : plain) {
    if (character < ' ' || character > '~') character = '?';
  }
  return plain;
}

}  // namespace cowbell::agent
