#include "common/numbers.h"

#include <gtest/gtest.h>

#include <cmath>

namespace cowbell {
namespace {

TEST(ParseInt64, TakesOnlyTheCanonicalForm) {
  EXPECT_EQ(parse_int64("0"), 0);
  EXPECT_EQ(parse_int64("-9223372036854775808"), INT64_MIN);
  for (const char* text : {"", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "9223372036854775808"}) {
    EXPECT_FALSE(parse_int64(text)) << text;
  }
}

TEST(ParseDouble, FollowsStrtod) {
  EXPECT_EQ(parse_double("+1.5e2"), 150);
  EXPECT_EQ(parse_double("0x10"), 16);
  EXPECT_EQ(parse_double("-inf"), -INFINITY);
  for (const char* text : {"", "nan", " 1", "1x", "1e999", "1e-999"}) {
    EXPECT_FALSE(parse_double(text)) << text;
  }
}

TEST(NumberText, PrintsAsRedisDoes) {
  EXPECT_EQ(NumberText(INT64_MIN).view(), "-9223372036854775808");
  EXPECT_EQ(NumberText(0.1).view(), "0.1");
  EXPECT_EQ(NumberText(0.1 + 0.2).view(), "0.30000000000000004");
  EXPECT_EQ(NumberText(3.0).view(), "3");
  EXPECT_EQ(NumberText(-HUGE_VAL).view(), "-inf");
  EXPECT_EQ(format_long_double(10.5L + 0.1L), "10.6");
  EXPECT_EQ(format_long_double(-1e-30L), "0");
}

}  // namespace
}  // namespace cowbell
