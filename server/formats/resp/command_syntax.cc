#include "server/formats/resp/command_syntax.h"

#include "common/text.h"

namespace cowbell {
namespace {

class SyntaxParser {
 public:
  explicit SyntaxParser(std::string_view text) : rest_(text) {}

  // Up to and with the bracket that closes it, or the end.
  ArgumentSyntax group() {
    ArgumentSyntax group{.type = "block"};
    while (!rest_.empty() && !take(')') && !take(']')) {
      if (take('|')) group.type = "oneof";
      take(' ');
      group.arguments.push_back(item());
    }
    if (!group.arguments.empty())
      group.name = group.arguments[0].name + "-" + std::string(group.type);
    return group;
  }

 private:
  bool take(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view until(std::string_view marks) {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(marks));
    rest_.remove_prefix(word.size());
    return word;
  }

  ArgumentSyntax item() {
    if (take('[')) {
      ArgumentSyntax inner = group();
      if (inner.arguments.size() == 1) inner = ArgumentSyntax(inner.arguments[0]);
      inner.optional = true;
      return inner;
    }
    ArgumentSyntax argument = take('(') ? group() : word();
    if (take('=')) {
      const std::string_view token = argument.token;
      argument = take('(') ? group() : word();
      argument.token = token;
    }
    argument.multiple_token = take('*');
    argument.multiple = argument.multiple_token || take('+');
    return argument;
  }

  ArgumentSyntax word() {
    const bool quoted = take('\'');
    const std::string_view text = until(quoted ? "'" : " |()[]=+*:");
    if (quoted) take('\'');
    if (quoted || text[0] < 'a') return {to_lower(text), "pure-token", text};
    const std::string_view letter = take(':') ? until(" |)]+*") : text == "key" ? "k" : "s";
    return {std::string(text), letter == "k"   ? "key"
                               : letter == "i" ? "integer"
                               : letter == "d" ? "double"
                               : letter == "p" ? "pattern"
                               : letter == "t" ? "unix-time"
                                               : "string"};
  }

  std::string_view rest_;
};

}  // namespace

std::vector<ArgumentSyntax> parse_argument_syntax(std::string_view text) {
  return SyntaxParser(text).group().arguments;
}

}  // namespace cowbell
