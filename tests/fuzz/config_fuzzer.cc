// Any text is loaded or refused, and what was loaded survives CONFIG REWRITE. A byte of 0x80 or
// more at the start of a line stands for a directive's name, which chance would rarely spell.

#include <string>

#include "server/config/config.h"
#include "server/config/config_text.h"
#include "server/config/settings.h"
#include "tests/fuzz/require.h"

namespace cowbell {
namespace {

std::string with_names(std::string_view input, const std::vector<Directive>& directives) {
  std::string text;
  for (size_t i = 0; i < input.size(); ++i) {
    const auto byte = static_cast<uint8_t>(input[i]);
    if (byte >= 0x80 && (i == 0 || input[i - 1] == '\n') && i + 1 < input.size()) {
      const size_t index = (byte & 0x7f) << 8 | static_cast<uint8_t>(input[++i]);
      text.append(directives[index % directives.size()].name).append(" ");
    } else {
      text += input[i];
    }
  }
  return text;
}

// It would read whatever file of this machine the input happened to name.
bool includes_files(std::string_view text) {
  for (const ConfigLine& line : parse_config_text(text, "").value_or(std::vector<ConfigLine>())) {
    if (equals_ignoring_case(line.words[0], "include")) return true;
  }
  return false;
}

}  // namespace
}  // namespace cowbell

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cowbell;
  Settings settings;
  Config config(settings);
  const std::string text =
      with_names({reinterpret_cast<const char*>(data), size}, config.directives());
  if (includes_files(text) || !config.load_text(text, "input")) return 0;

  const std::string rewritten = config.rewritten(text, {});
  Settings settings_again;
  Config again(settings_again);
  require(again.load_text(rewritten, "rewritten").has_value(), "a rewritten file loads");
  for (size_t i = 0; i < config.directives().size(); ++i) {
    require(config.directives()[i].syntax.show() == again.directives()[i].syntax.show(),
            "a rewrite keeps every value");
  }
  require(again.rewritten(rewritten, {}) == rewritten, "a second rewrite changes nothing");
  return 0;
}
