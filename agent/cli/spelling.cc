#include "agent/cli/spelling.h"

#include <algorithm>

#include "common/text.h"

namespace cowbell::agent {
namespace {

constexpr size_t kLongestWordCompared = 40;
constexpr size_t kLettersPerTypo = 3;

std::string without_dashes(std::string_view word) {
  return to_lower(word.substr(std::min(word.find_first_not_of('-'), word.size())));
}

// A typo adds, drops or changes a letter, or swaps two neighbours.
size_t typos_between(std::string_view left, std::string_view right) {
  std::vector typos(left.size() + 1, std::vector<size_t>(right.size() + 1));
  for (size_t i = 0; i <= left.size(); ++i) {
    for (size_t j = 0; j <= right.size(); ++j) {
      if (i == 0 || j == 0) {
        typos[i][j] = i + j;
        continue;
      }
      typos[i][j] = std::min({typos[i - 1][j] + 1, typos[i][j - 1] + 1,
                              typos[i - 1][j - 1] + (left[i - 1] == right[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1]) {
        typos[i][j] = std::min(typos[i][j], typos[i - 2][j - 2] + 1);
      }
    }
  }
  return typos.back().back();
}

}  // namespace

std::optional<std::string> likely_meant(std::string_view typed,
                                        const std::vector<std::string>& names) {
  const std::string word = without_dashes(typed.substr(0, kLongestWordCompared));
  std::optional<std::string> best;
  size_t fewest = word.size() / kLettersPerTypo + 1;
  for (const std::string& name : names) {
    const std::string candidate = without_dashes(name);
    size_t typos = typos_between(word, candidate);
    if (typos > 1 && candidate.starts_with(word)) typos = 1;
    if (typos >= fewest) continue;
    fewest = typos;
    best = name;
  }
  return best;
}

}  // namespace cowbell::agent
