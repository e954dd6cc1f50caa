#include "server/features/diagnostics/redaction.h"

#include "server/config/config.h"
#include "server/core/command_table.h"

namespace cowbell {

std::vector<std::string_view> redacted(const Config& config, const KnownCommand& command,
                                       Arguments words) {
  std::vector<std::string_view> shown(words.begin(), words.end());
  const auto hide = [&shown](size_t first, size_t count) {
    for (size_t i = first; i < first + count && i < shown.size(); ++i) shown[i] = "(redacted)";
  };
  if (command.name == "auth") {
    hide(1, words.size());
  } else if (command.name == "acl|setuser") {
    hide(2, words.size());
  } else if (command.name == "acl|dryrun") {
    hide(4, words.size());
  } else if (command.name == "hello" || command.name == "migrate") {
    const bool is_hello = command.name == "hello";
    for (size_t i = is_hello ? 1 : 6; i < words.size(); ++i) {
      if (equals_ignoring_case(words[i], "auth")) hide(i + 1, is_hello ? 2 : 1);
      if (equals_ignoring_case(words[i], "auth2")) hide(i + 1, 2);
    }
  } else if (command.name == "config|set") {
    for (size_t i = 2; i < words.size(); ++i) {
      const Directive* directive = config.find(words[i]);
      // A name that is not known may be a secret one, mistyped.
      if (directive != nullptr ? directive->has(kSecret) : i % 2 == 0) hide(i + 1, 1);
    }
  }
  return shown;
}

}  // namespace cowbell
