#include <gtest/gtest.h>

#include "server/formats/resp/reply.h"
#include "server/formats/resp/request_reader.h"

namespace cowbell {
namespace {

using Outcome = RequestReader::Outcome;
using Views = std::vector<std::string_view>;

TEST(RequestReader, GivesTheSameWordsHoweverTheBytesArrive) {
  const std::string long_word(1234, 'x');
  const Views sent{"SET", "", "a\r\nb", "0123456789", long_word};
  Buffer request;
  append_command(request, sent);
  for (const size_t piece : {1, 2, 7, 5000}) {
    RequestReader reader;
    Views words;
    size_t arrived = piece;
    for (; arrived < request.size(); arrived += piece) {
      ASSERT_EQ(reader.read(request.view().substr(0, arrived), {}, words).outcome,
                Outcome::kIncomplete);
      ASSERT_TRUE(words.empty());
    }
    EXPECT_EQ(reader.read(request.view(), {}, words).consumed, request.size());
    EXPECT_EQ(words, sent);
  }
}

TEST(RequestReader, ReadsInlineRequests) {
  RequestReader reader;
  Views words;
  EXPECT_EQ(reader.read("set 'a b'", {}, words).outcome, Outcome::kIncomplete);
  EXPECT_EQ(reader.read("set 'a b' c\r\nping", {}, words).consumed, 13);
  EXPECT_EQ(words, (Views{"set", "a b", "c"}));
}

TEST(RequestReader, NamesWhatIsWrong) {
  const std::string endless(70000, '1');
  const auto error_for = [](const std::string& input, bool authenticated = true) {
    RequestReader reader;
    Views words;
    reader.read(input, {.max_bulk = 1 << 20, .authenticated = authenticated}, words);
    return reader.error();
  };
  EXPECT_EQ(error_for("*x\r\n"), "invalid multibulk length");
  EXPECT_EQ(error_for("*2147483648\r\n"), "invalid multibulk length");
  EXPECT_EQ(error_for("*1\r\n:1\r\n"), "expected '$', got ':'");
  EXPECT_EQ(error_for("*1\r\n$-1\r\n"), "invalid bulk length");
  EXPECT_EQ(error_for("*1\r\n$01\r\n"), "invalid bulk length");
  EXPECT_EQ(error_for("*1\r\n$1048577\r\n"), "invalid bulk length");
  EXPECT_EQ(error_for("*11\r\n", false), "unauthenticated multibulk length");
  EXPECT_EQ(error_for("*1\r\n$16385\r\n", false), "unauthenticated bulk length");
  EXPECT_EQ(error_for("get \"a\n"), "unbalanced quotes in request");
  EXPECT_EQ(error_for(endless), "too big inline request");
  EXPECT_EQ(error_for("*" + endless), "too big mbulk count string");
  EXPECT_EQ(error_for("*1\r\n$" + endless), "too big bulk count string");
}

std::string sample_reply(bool resp3) {
  Reply reply;
  reply.set_resp3(resp3);
  reply.error("ERR two\r\nlines");
  const Reply::Deferred map = reply.defer();
  reply.verbatim("v");
  reply.number(1.5);
  reply.boolean(true);
  reply.null();
  reply.finish(map, 2, Reply::Aggregate::kMap);
  return std::string(reply.buffer().view());
}

TEST(Reply, WritesBothProtocols) {
  EXPECT_EQ(sample_reply(false), "-ERR two  lines\r\n*4\r\n$1\r\nv\r\n$3\r\n1.5\r\n:1\r\n$-1\r\n");
  EXPECT_EQ(sample_reply(true), "-ERR two  lines\r\n%2\r\n=5\r\ntxt:v\r\n,1.5\r\n#t\r\n_\r\n");
}

TEST(Reply, StopsGrowingAtItsLimit) {
  Reply reply;
  reply.set_limit(10000);
  const Reply::Deferred array = reply.defer();
  for (int i = 0; i < 100000; ++i) reply.bulk("element");
  reply.finish(array, 100000);
  EXPECT_TRUE(reply.overflowed());
  EXPECT_LT(reply.buffer().capacity(), 20000);
}

}  // namespace
}  // namespace cowbell
