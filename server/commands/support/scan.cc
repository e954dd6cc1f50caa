#include "server/commands/support/scan.h"

#include <charconv>

namespace cowbell {

uint64_t to_cursor(std::string_view word) {
  // Redis reads a cursor with strtoul, which takes a sign, and nothing at all as 0.
  if (word.empty()) return 0;
  const bool negative = word.starts_with('-');
  if (negative || word.starts_with('+')) word.remove_prefix(1);
  uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), cursor);
  if (error != std::errc() || end != word.end()) refuse("invalid cursor");
  return negative ? -cursor : cursor;
}

Scan::Scan(Call& call, size_t first) : call_(call) {
  for (size_t i = first; i < call.size(); i += 2) {
    if (call.is(i, "novalues") || call.is(i, "noscores")) {
      const bool of_hash = call.is(i--, "novalues");
      if (call.name() != (of_hash ? "hscan" : "zscan")) {
        refuse(of_hash ? "NOVALUES option can only be used in HSCAN"
                       : "NOSCORES option can only be used in ZSCAN");
      }
      names_only_ = true;
      continue;
    }
    if (i + 1 == call.size()) refuse_syntax();
    if (call.is(i, "count")) {
      const int64_t count = to_integer(call[i + 1]);
      if (count < 1) refuse_syntax();
      wanted_ = count;
    } else if (call.is(i, "match")) {
      pattern_ = call[i + 1] == "*" ? std::nullopt : std::optional(call[i + 1]);
    } else if (call.is(i, "type") && call.name() == "scan") {
      type_ = call[i + 1];
    } else {
      refuse_syntax();
    }
  }
}

bool Scan::admits(std::string_view name) {
  ++seen_;
  return !pattern_ || glob_matches(*pattern_, name);
}

void Scan::add(std::string_view word) {
  found_.bulk(word);
  ++found_words_;
}

void Scan::run(uint64_t cursor, FunctionRef<uint64_t(uint64_t)> step) {
  constexpr uint64_t kStepsPerElement = 10;
  uint64_t steps = 0;
  do {
    cursor = step(cursor);
  } while (cursor != 0 && seen_ < wanted_ && ++steps / kStepsPerElement < wanted_);

  Reply& reply = call_.reply();
  reply.array(2);
  reply.bulk(std::to_string(cursor));
  reply.array(found_words_);
  if (found_words_ != 0) reply.raw(found_.buffer().view());
}

}  // namespace cowbell
