// What whole-process tests cannot see without the sanitizers: hostile input to our own libraries,
// and allocations that fail at any point.

#include "server/features/scripting/lua/interpreter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "common/random.h"
#include "server/features/scripting/lua/function_libraries.h"
#include "tests/unit/support/fake_clock.h"

namespace cowbell {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

class InterpreterTest : public testing::Test, private ScriptHost {
 protected:
  // The reply in RESP, or the error.
  std::string run(const LuaValue& function, std::string_view argument = "") {
    Reply reply;
    const ScriptFailure failure =
        interpreter_.run({function, "test", {}, Arguments(&argument, 1)}, *this, reply);
    return failure.error.empty() ? std::string(reply.buffer().view()) : failure.error;
  }
  LuaValue compile(std::string_view source) {
    return interpreter_.compile(source, "@test").value();
  }

  int64_t limit_ = 16 << 20;
  Interpreter interpreter_{Interpreter::Dialect::kEval, limit_};

 private:
  std::string_view run_command(Arguments) override {
    return "*3\r\n%1\r\n$1\r\nk\r\n~1\r\n,1.5\r\n=7\r\ntxt:abc\r\n-ERR inner\r\n";
  }
  Result<bool> permits(Arguments) override { return true; }
  bool resp3() const override { return false; }
  void set_resp3(bool) override {}
  void set_outlets(bool, bool) override {}
  std::string_view check_in() override { return ""; }
};

TEST_F(InterpreterTest, RandomMessagePackIsReadOrRefused) {
  const LuaValue script = compile("return #cmsgpack.pack(0, cmsgpack.unpack(ARGV[1])) > 0");
  Random random(1);
  int read = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string bytes(random.below(12), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random.next());
    const std::string reply = run(script, bytes);
    read += reply == ":1\r\n" ? 1 : 0;
    ASSERT_THAT(reply, AnyOf(":1\r\n", HasSubstr("in input"), HasSubstr("table index")));
  }
  EXPECT_GT(read, 500);
}

TEST_F(InterpreterTest, WhatStructPacksItUnpacksToTheEnd) {
  const LuaValue script = compile(R"(
    local values = {}
    for i = 1, 12 do values[i] = 1 end
    pcall(struct.size, ARGV[1])
    pcall(struct.unpack, ARGV[1], '\255\1\0short')
    local packs, packed = pcall(struct.pack, ARGV[1], unpack(values))
    if not packs or ARGV[1]:find('c0') then return 'refused' end
    local results = {struct.unpack(ARGV[1], packed)}
    return results[#results] - #packed)");
  constexpr std::string_view kOptions = "bBhHlLTiIfdxcs<>! 01238";
  Random random(2);
  int packed = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string format(random.below(8), ' ');
    for (char& option : format) option = kOptions[random.below(kOptions.size())];
    const std::string reply = run(script, format);
    packed += reply == ":1\r\n" ? 1 : 0;
    ASSERT_THAT(reply, AnyOf(":1\r\n", "$7\r\nrefused\r\n")) << format;
  }
  EXPECT_GT(packed, 1000);
}

TEST_F(InterpreterTest, RunningOutOfMemoryAnywhereLeavesItUsable) {
  const LuaValue script = compile(R"(
    local reply = redis.pcall('any', 0.5)
    local copy = cmsgpack.unpack(cmsgpack.pack(reply))
    local json = cjson.decode(cjson.encode({struct.unpack('c2', struct.pack('s', 'ab'))}))
    local doubled = coroutine.wrap(loadstring('return ... .. ...'))(json[1])
    return {doubled, copy[2].verbatim_string.string})");
  const std::string expected = "*2\r\n$4\r\nabab\r\n$3\r\nabc\r\n";
  int failures = 0;
  for (int room = 0; room < 12000; room += 16) {
    interpreter_.collect_garbage();
    limit_ = static_cast<int64_t>(interpreter_.memory()) + room;
    failures += run(script) != expected ? 1 : 0;
    limit_ = 16 << 20;
    ASSERT_EQ(run(script), expected) << room;
  }
  EXPECT_GT(failures, 100);
  EXPECT_LT(failures, 750);
}

TEST(FunctionLibrariesTest, ReplacedLibrariesGiveTheirMemoryBack) {
  const FakeClock clock;
  const int64_t limit = 1 << 20;
  FunctionLibraries libraries(clock, limit);
  const std::string source =
      "#!lua name=l\nlocal big = ('x'):rep(50000) .. 1 "
      "redis.register_function('f', function() return big end)";
  for (char filler = 'a'; filler <= 'z'; ++filler) {
    std::string variant = source;
    variant[variant.find('x')] = filler;
    const Result<std::string> name = libraries.load(variant, true, 0);
    ASSERT_TRUE(name) << name.error().message;
  }
  EXPECT_EQ(libraries.function_count(), 1U);
}

}  // namespace
}  // namespace cowbell
