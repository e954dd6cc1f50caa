#include "server/config/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "server/config/settings.h"

namespace cowbell {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string_view>;

std::string error_of(const Status& status) { return status ? "" : status.error().message; }

struct ConfigTest : testing::Test {
  std::string value(std::string_view name) const { return config.find(name)->syntax.show(); }

  Settings settings;
  Config config{settings};
};

TEST_F(ConfigTest, NoNameIsUsedTwice) {
  std::set<std::string_view> names;
  for (const Directive& directive : config.directives()) {
    EXPECT_TRUE(names.insert(directive.name).second) << directive.name;
    EXPECT_TRUE(directive.alias.empty() || names.insert(directive.alias).second) << directive.alias;
  }
}

// CONFIG SET relies on this to undo a change.
TEST_F(ConfigTest, EachDirectiveTakesWhatItShows) {
  for (const Directive& directive : config.directives()) {
    if (directive.has(kStartOnly)) continue;
    const std::string shown = directive.syntax.show();
    EXPECT_EQ(error_of(config.set(Words{directive.name, shown})), "");
    EXPECT_EQ(directive.syntax.show(), shown);
  }
}

TEST_F(ConfigTest, ReadsTheCommandLineAsRedisDoes) {
  ASSERT_EQ(error_of(config.load(Words{"--save", "--port 7", "--requirepass", "--odd", "--bind",
                                       "a", "-b", "--replicaof", "host 9"})),
            "");
  EXPECT_EQ(value("save"), "");
  EXPECT_EQ(settings.network.port, 7);
  EXPECT_EQ(settings.security.requirepass, "--odd");
  EXPECT_THAT(settings.network.bind, ElementsAre("a", "-b"));
  EXPECT_EQ(settings.replication.replicaof, (PrimaryAddress{"host", 9}));
  EXPECT_EQ(error_of(config.load(Words{"--port"})),
            "command line: port: wrong number of arguments");
}

TEST_F(ConfigTest, TakesAnyLineEndingAndAByteOrderMark) {
  ASSERT_EQ(error_of(config.load_text("\xef\xbb\xbfport 1\rhz 2\r\n\n\ttimeout 3", "file")), "");
  EXPECT_EQ(value("port") + value("hz") + value("timeout"), "123");
  EXPECT_THAT(error_of(config.load_text("\r\n\r\nhz x", "file")), HasSubstr("file:3: hz"));
  EXPECT_THAT(error_of(config.load_text(std::string_view("\xff\xfeh\0z\0", 6), "file")),
              HasSubstr("UTF-16"));
}

TEST_F(ConfigTest, ListsWhatHasNoEffectOnce) {
  ASSERT_TRUE(config.load_text(
      "activedefrag yes\nhz 5\nACTIVEDEFRAG no\ncluster-slave-no-failover no\ncluster-enabled no",
      "file"));
  EXPECT_THAT(config.without_effect(),
              ElementsAre("activedefrag", "cluster-replica-no-failover", "cluster-enabled"));
}

TEST_F(ConfigTest, TakesTheNamesOfValkey) {
  ASSERT_TRUE(config.load_text("primaryauth a\ncommandlog-execution-slower-than 5", "file"));
  EXPECT_EQ(settings.replication.masterauth, "a");
  EXPECT_EQ(settings.commands.slowlog_log_slower_than, 5);
}

TEST_F(ConfigTest, RefusesAFileWithoutEnd) {
  EXPECT_THAT(error_of(config.load(Words{"/dev/zero"})), HasSubstr("larger than 16 MiB"));
}

TEST_F(ConfigTest, AppliesOnceAndUndoesAFailure) {
  std::vector<int64_t> applied;
  config.on_change({"hz", "timeout"}, [&]() -> Status {
    applied.push_back(settings.upkeep.hz);
    return settings.upkeep.hz == 13 ? fail("unlucky") : Status();
  });
  EXPECT_TRUE(config.set(Words{"hz", "10", "maxmemory", "1"}));
  EXPECT_TRUE(config.set(Words{"hz", "12", "timeout", "1"}));
  EXPECT_THAT(error_of(config.set(Words{"maxmemory", "2", "hz", "13"})),
              HasSubstr("'hz') - unlucky"));
  EXPECT_THAT(applied, ElementsAre(12, 13, 12));
  EXPECT_EQ(settings.keyspace.maxmemory, 1);
}

}  // namespace
}  // namespace cowbell
