#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "agent/model/thp_verdict.h"
#include "agent/sources/endpoint.h"
#include "agent/sources/info.h"
#include "agent/watch/record_store.h"
#include "common/cgroup.h"
#include "tests/unit/support/manual_worker.h"

namespace cowbell::agent {
namespace {

using testing::HasSubstr;

class InFolder : public testing::Test {
 protected:
  InFolder() { EXPECT_NE(mkdtemp(root_.data()), nullptr); }
  ~InFolder() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  std::string root_ = testing::TempDir() + "cowbell-test-XXXXXX";
};

TEST(Endpoint, NamesWhatWasTyped) {
  for (const auto& [url, name] : {std::pair{"redis://Cache", "redis://cache:6379"},
                                  {" REDISS://me@[::1]:7000/3\r\n", "rediss://[::1]:7000"},
                                  {"unix://me@/run/a@b.sock", "unix:///run/a@b.sock"}}) {
    EXPECT_EQ(Endpoint::parse(url)->name(), name);
  }
}

TEST(Endpoint, RefusesWithoutRepeatingAPassword) {
  for (const char* url :
       {"redis://:secret@host", "redis://me:sec/ret@host", "redis://host?p=secret",
        "unix://me:secret@/a", "redis://me:secret", "http://secret", "redis://", "redis://::1",
        "redis://[::1", "redis://a:0", "redis://a:65536", "unix://a"}) {
    const Result<Endpoint> endpoint = Endpoint::parse(url);
    ASSERT_FALSE(endpoint) << url;
    EXPECT_THAT(endpoint.error().message, testing::Not(HasSubstr("secret")));
  }
}

TEST(Info, ReadsFieldsAndRows) {
  const Info info = Info::parse(
      "# Server\r\nredis_version:7.2.4\r\nvalkey_version:9.1.0\r\n\r\nodd:inf\r\n"
      "db0:keys=3,expires=1\r\ndb10:keys=4,expires=0\r\ndbfilename:keys=9\r\n");
  EXPECT_EQ(info.product(), "valkey");
  EXPECT_EQ(info.version(), "9.1.0");
  EXPECT_EQ(info.keys(), 7);
  EXPECT_EQ(info.keys_with_ttl(), 1);
  EXPECT_FALSE(info.number("odd"));
}

using CgroupTest = InFolder;

TEST_F(CgroupTest, TheTightestAncestorBindsAndCleanCacheIsFree) {
  write("/sys/fs/cgroup/a/b/memory.max", "max\n");
  write("/sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/a/b/cpu.stat", "throttled_usec 1\n");
  write("/sys/fs/cgroup/a/memory.max", "1000\n");
  write("/sys/fs/cgroup/a/memory.current", "900\n");
  write("/sys/fs/cgroup/a/memory.stat", "inactive_file 200\nactive_file 100\nfile_dirty 50\n");
  write("/sys/fs/cgroup/a/cpu.max", "50000 100000\n");
  write("/sys/fs/cgroup/a/cpu.stat", "throttled_usec 70\n");
  const Cgroup group(root_, "0::/a/b\n");
  EXPECT_EQ(group.memory().value_or(CgroupMemory()).headroom_bytes, 350);
  EXPECT_EQ(group.throttled_us(), 70);
  EXPECT_FALSE(Cgroup(root_, "0::/other\n").memory());
}

TEST_F(CgroupTest, Version1WinsOnAHybridHost) {
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("/sys/fs/cgroup/memory/a/memory.limit_in_bytes", "1000\n");
  write("/sys/fs/cgroup/memory/a/memory.usage_in_bytes", "400\n");
  write("/sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "-1\n");
  const Cgroup group(root_, "4:memory:/a\n1:cpu,cpuacct:/a\n0::/\n");
  EXPECT_EQ(group.memory().value_or(CgroupMemory()).headroom_bytes, 600);
  EXPECT_FALSE(group.throttled_us());
}

class VerdictTest : public InFolder {
 protected:
  void set(const std::string& file, const std::string& text) const {
    write("/sys/kernel/mm/transparent_hugepage/" + file, text + "\n");
  }
  std::string_view verdict(const char* kernel, bool asks = false, const char* status = "") const {
    write("/proc/sys/kernel/osrelease", kernel);
    return ThpVerdict::judge(Host::read(root_), ProcessStatus::parse(status), asks).name();
  }
};

TEST_F(VerdictTest, FollowsWhatTheProcessCanGetOnThisKernel) {
  EXPECT_EQ(verdict("6.1.0"), "unsupported");
  set("enabled", "[always] madvise never");
  EXPECT_EQ(verdict("6.1.0"), "always");
  EXPECT_EQ(verdict("5.4.0"), "copies_huge_pages");
  EXPECT_EQ(verdict("5.4.0", false, "THP_enabled:\t0\n"), "opted_out");
  set("enabled", "always [madvise] never");
  EXPECT_EQ(verdict("5.4.0"), "on_request");
  EXPECT_EQ(verdict("5.4.0", true), "copies_huge_pages");
  set("khugepaged/max_ptes_shared", "511");
  EXPECT_EQ(verdict("6.1.0"), "on_request");
  EXPECT_EQ(verdict("6.1.0", true), "collapses_shared");
}

TEST_F(VerdictTest, ASizesOwnModeOverridesTheGeneralOne) {
  set("enabled", "always madvise [never]");
  set("hugepages-2048kB/enabled", "always [inherit] madvise never");
  EXPECT_EQ(verdict("6.12.0", true), "never");
  set("hugepages-64kB/enabled", "[always] inherit madvise never");
  EXPECT_EQ(verdict("6.12.0"), "small_sizes");
  set("hugepages-2048kB/enabled", "[always] inherit madvise never");
  EXPECT_EQ(verdict("6.12.0"), "always");
}

class StoreTest : public InFolder {
 protected:
  RecordStore reopened() {
    worker_.drain();
    return RecordStore::open(folder_, "redis://a:1").value();
  }
  std::filesystem::path file() const { return *std::filesystem::directory_iterator(root_); }

  ManualWorker worker_;
  StoreFolder folder_{root_, &worker_};
};

TEST_F(StoreTest, KeepsTheNewestInABoundedFile) {
  RecordStore store = reopened();
  for (int i = 0; i < 2500; ++i) {
    store.add(StallRecord{i, 0.1, StallCause::kDisk, std::string(500, 'x')});
    worker_.drain();
  }
  EXPECT_LT(std::filesystem::file_size(file()), 1'200'000);
  const auto stalls = reopened().stalls();
  ASSERT_EQ(stalls->size(), RecordStore::kMostStalls);
  EXPECT_EQ(stalls->front().started_unix_ms, 1500);
  EXPECT_EQ(stalls->back().cause, StallCause::kDisk);
}

TEST_F(StoreTest, AnAmendmentReplacesOnlyItsSave) {
  RecordStore store = reopened();
  SaveRecord save{.started_unix_ms = 5, .copy_curve = {{0.5, 4096}}};
  store.add(save);
  store.add(save);
  save.copied_after_exit_bytes = 7;
  store.replace_last(save);
  const auto saves = reopened().saves();
  ASSERT_EQ(saves->size(), 2);
  EXPECT_FALSE(saves->front().copied_after_exit_bytes);
  EXPECT_EQ(saves->back().copied_after_exit_bytes, 7);
  EXPECT_EQ(saves->back().copy_curve.at(0).bytes, 4096);
}

TEST_F(StoreTest, ATornLineCostsNoLaterRecord) {
  reopened().add(StallRecord{1});
  worker_.drain();
  std::ofstream(file(), std::ios::app) << R"({"stall":{"sta)";
  reopened().add(StallRecord{2});
  EXPECT_EQ(reopened().stalls()->size(), 2);
}

TEST_F(StoreTest, AHungDiskLosesNothingOnceItReturns) {
  RecordStore store = reopened();
  for (int i = 0; i < 400; ++i) store.add(StallRecord{i});
  EXPECT_LE(worker_.waiting(), 256);
  EXPECT_GT(folder_.write_errors, 0);
  worker_.drain();
  store.add(StallRecord{400});
  EXPECT_EQ(reopened().stalls()->size(), 401);
}

TEST_F(StoreTest, RefusesAnotherVersion) {
  reopened().add(StallRecord{1});
  worker_.drain();
  std::ofstream(file()) << R"({"format":"cowbell-records","version":3})";
  EXPECT_THAT(RecordStore::open(folder_, "redis://a:1").error().message,
              HasSubstr("not version 1"));
}

}  // namespace
}  // namespace cowbell::agent
