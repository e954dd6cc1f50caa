#include "server/features/scripting/lua/script_flags.h"

#include "common/text.h"

namespace cowbell {

std::optional<unsigned> script_flag_named(std::string_view name) {
  for (size_t bit = 0; bit < kScriptFlagNames.size(); ++bit) {
    if (equals_ignoring_case(kScriptFlagNames[bit], name)) return 1U << bit;
  }
  return std::nullopt;
}

std::optional<Shebang> split_shebang(std::string_view source) {
  const size_t end = source.find('\n');
  if (end == std::string_view::npos) return std::nullopt;
  auto words = split_words(source.substr(0, end));
  if (!words) return std::nullopt;
  return Shebang{std::move(*words), source.substr(end)};
}

}  // namespace cowbell
