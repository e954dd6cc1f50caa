// Disks that hang, fill or fail, and children that cannot start or finish.

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "server/features/persistence/memory_guard.h"
#include "server/features/persistence/persistence.h"
#include "tests/unit/support/stored_server.h"

namespace cowbell {
namespace {

using testing::HasSubstr;
using testing::Optional;
using testing::StartsWith;

constexpr int64_t kMegabyte = 1 << 20;
constexpr const char* kFirstIncrement = "/data/appendonlydir/appendonly.aof.1.incr.aof";

struct RunningServer : StoredServer {
  explicit RunningServer(std::string_view directives, const std::string& root = "/nonexistent")
      : StoredServer({}, directives, root) {
    EXPECT_TRUE(start());
  }
};

std::string value_after_cut(const FakeDisk& disk, std::string_view key) {
  StoredServer server(disk.after_cut(FakeDisk::Survives::kOnlySynced), "appendonly yes");
  EXPECT_TRUE(server.start());
  return server.run({"GET", key});
}

TEST(HungDisk, HoldsWritersAtTheLimitAndShowsTheAge) {
  RunningServer server("appendonly yes");
  server.settings.persistence.aof_buffer_limit = 10'000;
  int steps = 0;
  server.disk.before_step = [&](auto&&...) { return ++steps, 0; };

  int accepted = 0;
  for (; !server.run({"SET", "key", std::string(1000, 'x')}).empty(); server.end_turn()) ++accepted;
  EXPECT_EQ(accepted, 10);
  EXPECT_FALSE(server.may_reply());
  for (int tick = 0; tick < 60; ++tick) server.tick(), server.end_turn();
  EXPECT_EQ(server.run({"STRLEN", "key"}), ":1000\r\n");
  EXPECT_FALSE(server.engine().status().write_log.holds_readers);
  EXPECT_EQ(server.info("aof_unsynced_milliseconds"), "6000");
  EXPECT_EQ(steps, 0) << "the command thread touched the disk";

  const std::string unsynced = server.info("aof_unsynced_bytes");
  server.work_on_disk();
  EXPECT_EQ(unsynced, std::to_string(server.disk.contents()[kFirstIncrement].size()));
  EXPECT_TRUE(server.may_reply());
  EXPECT_EQ(server.engine().clients().postponed(), 0);
  EXPECT_EQ(server.info("aof_unsynced_milliseconds"), "0");
  EXPECT_EQ(server.info("aof_unsynced_bytes"), "0");
}

TEST(HungDisk, ASlowSyncAloneDelaysNoReply) {
  RunningServer server("appendonly yes");
  for (int tick = 0; tick < 30; ++tick) {
    server.run({"INCR", "key"});
    server.work({&server.writer});
    EXPECT_TRUE(server.may_reply());
    server.tick();
  }
  EXPECT_EQ(server.info("aof_delayed_fsync"), "1");
  int syncs = 0;
  server.disk.before_step = [&](auto&&...) { return ++syncs, 0; };
  server.syncer.drain();
  EXPECT_EQ(syncs, 1);
}

TEST(EverySecond, TheSyncNeedsNothingOfTheCommandThread) {
  RunningServer server("appendonly yes");
  server.run({"SET", "key", "1"});
  server.work({&server.writer});
  ASSERT_TRUE(server.may_reply());
  server.clock.advance_ms(900);
  server.syncer.drain();
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\n1\r\n");
}

TEST(HungDisk, ARewriteWaitsForItsOwnSwitchOfFiles) {
  RunningServer server("appendonly yes");
  server.spawner.children_hang = true;
  server.run({"BGREWRITEAOF"});
  server.engine().persistence().slot().cancel(ChildKind::kRewrite);
  server.work({&server.watcher, &server.file_worker});
  server.run({"INCR", "key"});
  server.spawner.children_hang = false;
  ASSERT_THAT(server.run({"BGREWRITEAOF"}), StartsWith("+Background"));
  server.work({&server.watcher});

  // The other threads get their turn between the first rewrite's switch and the second's.
  bool interleaved = false;
  server.disk.before_step = [&](std::string_view action, const std::string& path) {
    if (action == "write" && path.ends_with(".incr.aof") && !std::exchange(interleaved, true))
      server.work({&server.file_worker});
    return 0;
  };
  server.pass_seconds(2);
  EXPECT_TRUE(interleaved);
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\n1\r\n");
}

TEST(Always, OneSyncServesAWholeTurn) {
  RunningServer server("appendonly yes\nappendfsync always");
  int syncs = 0;
  server.disk.before_step = [&](std::string_view action, auto&&) {
    return syncs += action == "sync", 0;
  };
  for (int write = 0; write < 50; ++write) server.run({"INCR", "key"});
  EXPECT_FALSE(server.may_reply());
  server.work_on_disk();
  EXPECT_TRUE(server.may_reply());
  EXPECT_EQ(syncs, 1);
}

TEST(Always, SyncsPauseForAChildIfAsked) {
  RunningServer server("appendonly yes\nappendfsync always\nno-appendfsync-on-rewrite yes");
  server.run({"BGSAVE"});
  server.run({"SET", "key", "1"});
  server.work_on_disk();
  EXPECT_TRUE(server.may_reply());
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$-1\r\n");
  server.work_on_all();
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\n1\r\n");
}

TEST(FailedSync, IsCuredOnlyByANewBase) {
  RunningServer server("appendonly yes\nappendfsync always");
  server.disk.before_step = [](std::string_view action, auto&&) {
    return action == "sync" ? EIO : 0;
  };
  server.run({"SET", "key", "1"});
  server.work_on_disk();
  server.disk.before_step = nullptr;
  server.spawner.fork_errno = ENOMEM;
  server.pass_seconds(5);
  EXPECT_FALSE(server.may_reply());
  EXPECT_EQ(server.run({"SET", "key", "2"}),
            "-MISCONF Errors writing to the AOF file: Input/output error\r\n");
  EXPECT_EQ(server.info("aof_last_write_status"), "err");

  server.spawner.fork_errno = 0;
  server.pass_seconds(10);
  EXPECT_TRUE(server.may_reply());
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\n1\r\n");
  EXPECT_EQ(server.run({"SET", "key", "2"}), "+OK\r\n");
}

TEST(FullDisk, TheRewriteGivesWayBeforeAWriteIsRefused) {
  RunningServer server("appendonly yes\nrdbcompression no");
  server.run({"SET", "large", std::string(5000, 'x')});
  server.run({"BGREWRITEAOF"});
  server.work_on_disk();
  server.disk.capacity = server.disk.used() + 10;
  server.run({"SET", "key", "1"});
  server.work_on_disk();
  EXPECT_FALSE(server.may_reply());
  for (int tick = 0; tick < 15; ++tick) {
    EXPECT_EQ(server.run({"INCR", "count"}), ":" + std::to_string(tick + 1) + "\r\n");
    server.work_on_all();
    server.tick();
  }
  EXPECT_TRUE(server.may_reply());
  EXPECT_EQ(server.info("aof_last_bgrewrite_status"), "err");
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\n1\r\n");
}

TEST(FullDisk, LeavesNoHalfCommandAndWritesResume) {
  RunningServer server("appendonly yes");
  server.disk.capacity = server.disk.used() + 30;
  server.run({"SET", "key", "1"});
  server.pass_seconds(1);
  EXPECT_FALSE(server.may_reply());
  EXPECT_EQ(server.disk.contents()[kFirstIncrement], "");
  EXPECT_THAT(server.run({"SET", "key", "2"}), HasSubstr("No space left on device"));

  server.disk.capacity += 1000;
  server.pass_seconds(1);
  EXPECT_TRUE(server.may_reply());
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\n1\r\n");
  EXPECT_EQ(server.run({"SET", "key", "2"}), "+OK\r\n");
}

TEST(TurningTheAofOn, ACrashBeforeItsBaseLeavesTheOldFilesWhole) {
  RunningServer server("appendonly yes\nappendfsync always");
  server.run({"APPEND", "key", "a"});
  server.run({"CONFIG", "SET", "appendonly", "no"});
  server.run({"APPEND", "key", "b"});
  server.run({"CONFIG", "SET", "appendonly", "yes"});
  server.run({"APPEND", "key", "c"});
  server.work_on_disk();
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$1\r\na\r\n");
  server.work_on_all();
  EXPECT_EQ(value_after_cut(server.disk, "key"), "$3\r\nabc\r\n");
}

TEST(SaveRules, NeedBothTheTimeAndTheChanges) {
  RunningServer server("save 10 2");
  server.run({"INCR", "key"});
  server.pass_seconds(20);
  EXPECT_EQ(server.spawner.attempts, 0);
  server.run({"INCR", "key"});
  server.tick();
  server.run({"MSET", "a", "1", "b", "2"});
  server.pass_seconds(9);
  EXPECT_EQ(server.spawner.attempts, 1);
  EXPECT_EQ(server.info("rdb_changes_since_last_save"), "2");
  server.pass_seconds(2);
  EXPECT_EQ(server.spawner.attempts, 2);
}

TEST(FailedFork, IsCountedAndRetriedWithBackOffUntilASaveClearsIt) {
  RunningServer server("save 1 1");
  server.run({"SET", "key", "1"});
  server.spawner.fork_errno = ENOMEM;
  server.pass_seconds(30);
  EXPECT_EQ(server.info("fork_failures"), "4") << "at 1, 3, 7 and 15 s";
  EXPECT_EQ(server.info("last_fork_errno"), std::to_string(ENOMEM));
  EXPECT_EQ(server.run({"GET", "key"}), "$1\r\n1\r\n");
  EXPECT_THAT(server.run({"SET", "key", "2"}), StartsWith("-MISCONF"));

  server.spawner.fork_errno = 0;
  server.pass_seconds(2);
  EXPECT_EQ(server.info("rdb_last_bgsave_status"), "ok");
  EXPECT_EQ(server.info("last_fork_errno"), "0");
  EXPECT_EQ(server.run({"SET", "key", "2"}), "+OK\r\n");
}

// /proc and /sys as a host with plenty of memory shows them.
class FakeKernel : public testing::Test {
 protected:
  FakeKernel() { host_has(8000); }
  ~FakeKernel() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }
  void put(const std::string& path, int64_t megabytes) const {
    put(path, std::to_string(megabytes * kMegabyte));
  }
  void host_has(int64_t megabytes) const {
    put("/proc/meminfo",
        "MemTotal: 16000000 kB\nMemAvailable: " + std::to_string(megabytes * 1024) + " kB");
  }
  std::optional<std::string> verdict() const { return MemoryGuard(root).check(); }

  std::string root = testing::TempDir() + "cowbell-kernel-" + std::to_string(getpid());
};

TEST_F(FakeKernel, GuardKnowsAV2LimitOnAnAncestorAndDiscountsCachedFiles) {
  put("/proc/self/cgroup", "0::/a.slice/b.service");
  put("/proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  put("/sys/fs/cgroup/a.slice/b.service/memory.max", "max");
  put("/sys/fs/cgroup/a.slice/memory.max", 512);
  put("/sys/fs/cgroup/a.slice/memory.current", 510);
  EXPECT_THAT(
      verdict(),
      Optional(std::string("cgroup /a.slice has only 2.00M of its 512.00M of memory left")));
  put("/sys/fs/cgroup/a.slice/memory.stat", "anon 1\ninactive_file 100000000\nactive_file 0");
  EXPECT_EQ(verdict(), std::nullopt);
}

TEST_F(FakeKernel, GuardKnowsAV1ContainerAndActsSoonerWhenMemoryGoesFast) {
  put("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1\n0::/");
  put("/proc/self/mountinfo",
      "30 20 0:26 /docker/1 /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", 512);
  put("/sys/fs/cgroup/memory/memory.usage_in_bytes", 460);
  MemoryGuard guard(root);
  EXPECT_EQ(guard.check(), std::nullopt);
  put("/sys/fs/cgroup/memory/memory.usage_in_bytes", 470);
  EXPECT_EQ(verdict(), std::nullopt);
  EXPECT_THAT(guard.check(), Optional(HasSubstr("42.00M")));
}

TEST_F(FakeKernel, OneAbandonedSaveBlocksNoWriteButThreeDo) {
  RunningServer server("save 3600 1", root);
  host_has(20);
  server.spawner.children_hang = true;
  server.run({"BGSAVE"});
  server.pass_seconds(5);
  EXPECT_EQ(server.info("saves_abandoned"), "2");
  EXPECT_THAT(server.info("last_abandon_reason"), StartsWith("the host has only 20.00M"));
  EXPECT_EQ(server.run({"SET", "key", "1"}), "+OK\r\n");
  server.pass_seconds(2);
  EXPECT_EQ(server.info("saves_abandoned"), "3");
  EXPECT_THAT(server.run({"SET", "key", "1"}), StartsWith("-MISCONF"));

  server.spawner.children_hang = false;
  server.pass_seconds(9);
  EXPECT_EQ(server.run({"SET", "key", "1"}), "+OK\r\n");
}

}  // namespace
}  // namespace cowbell
