#pragma once

// What COMMAND DOCS and COMMAND INFO say of a command beyond its row in the command table. Every
// command of Redis or Valkey that is served is here, so `cowbell check` uses it as their list.

#include <string>
#include <string_view>
#include <vector>

namespace cowbell {

struct CommandSyntax {
  std::string_view name;
  std::string_view since;  // The version of Redis, or else of Valkey, that brought it.
  // WORD, 'text'  itself            name      a string; `key` is a key
  // name:T        of a type: k key, s string, i integer, d double, p pattern, t Unix time
  // WORD=x        x after WORD      (a b)     a sequence      (a|b)  a choice
  // [a b], [a|b]  optional          x+        repeated        x*     repeated with its WORD
  std::string_view arguments;
  std::string_view tips;  // For cluster clients and proxies, separated by spaces.
};

// Null if there is none.
const CommandSyntax* find_command_syntax(std::string_view name);

struct ArgumentSyntax {
  std::string name;
  std::string_view type;  // As COMMAND DOCS names it.
  std::string_view token;
  bool optional = false;
  bool multiple = false;
  bool multiple_token = false;
  std::vector<ArgumentSyntax> arguments;
};

// Requires text in the notation above.
std::vector<ArgumentSyntax> parse_argument_syntax(std::string_view text);

}  // namespace cowbell
