#include "common/text.h"

#include <gtest/gtest.h>

#include "common/random.h"

namespace cowbell {
namespace {

using Words = std::vector<std::string>;

TEST(SplitWords, ReadsQuotesAndEscapes) {
  EXPECT_EQ(split_words("  set\t\"a b\\n\\x41\" 'it\\'s\\n' \"\"\r"),
            (Words{"set", "a b\nA", "it's\\n", ""}));
}

TEST(SplitWords, RefusesUnbalancedQuotes) {
  for (const char* line : {"a \"b", "a 'b", "\"a\"b", "\"a\\"}) EXPECT_FALSE(split_words(line));
}

TEST(Quote, IsReadBackWhateverTheBytes) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text(random.below(12), '\0');
    for (char& byte : text) byte = static_cast<char>(random.next());
    EXPECT_EQ(split_words(quote(text)), Words{text});
  }
}

TEST(Glob, MatchesEachKindOfElement) {
  EXPECT_TRUE(glob_matches("user:*:n?me", "user:4:2:name"));
  EXPECT_TRUE(glob_matches("[c-a][^x]\\*", "by*"));
  EXPECT_FALSE(glob_matches("[c-a][^x]\\*", "bx*"));
  EXPECT_FALSE(glob_matches("a*b", "abc"));
  EXPECT_FALSE(glob_matches("MAX*", "maxmemory"));
  EXPECT_TRUE(glob_matches("MAX*", "maxmemory", true));
}

TEST(Glob, DoesNotBacktrackExponentially) {
  std::string pattern;
  for (int i = 0; i < 200; ++i) pattern += "a*";
  EXPECT_FALSE(glob_matches(pattern + "b", std::string(2000, 'a')));
}

TEST(HumanBytes, PicksTheUnit) {
  EXPECT_EQ(human_bytes(1023), "1023B");
  EXPECT_EQ(human_bytes(1536 * 1024), "1.50M");
}

}  // namespace
}  // namespace cowbell
