#include "common/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/kernel.h"

namespace cowbell {
namespace {

class MemoryLimits : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << '\n';
  }
  void limit(const std::string& folder, const char* file, int bytes, int used) const {
    put(folder + "/" + file, std::to_string(bytes));
    put(folder + "/memory.current", std::to_string(used));
  }

  std::string root_ = testing::TempDir() + "cowbell-limits-" + std::to_string(getpid());
};

TEST_F(MemoryLimits, MemoryHighBindsAsMemoryMaxDoes) {
  limit("/sys/fs/cgroup/a", "memory.high", 600, 500);
  put("/sys/fs/cgroup/a/memory.max", "1000");
  const CgroupMemory memory = Cgroup(root_, "0::/a\n").memory().value_or(CgroupMemory());
  EXPECT_EQ(memory.limit_bytes, 600);
  EXPECT_EQ(memory.headroom_bytes, 100);
}

TEST_F(MemoryLimits, AGroupKillReachesOnlyLimitsAtOrAboveIt) {
  limit("/sys/fs/cgroup/pods/pod/server", "memory.max", 1000, 1);
  limit("/sys/fs/cgroup/pods", "memory.max", 9000, 1);
  put("/sys/fs/cgroup/pods/pod/memory.oom.group", "1");
  const Cgroup group(root_, "0::/pods/pod/server\n");
  const std::vector<CgroupMemory> limits = group.memory_limits();
  ASSERT_EQ(limits.size(), 2);
  EXPECT_FALSE(limits[0].kills_together);
  EXPECT_EQ(limits[1].path, "/pods");
  EXPECT_TRUE(limits[1].kills_together);
  EXPECT_TRUE(group.kills_together());
}

TEST_F(MemoryLimits, AMountIsFoundWhereverItIsAndWhateverPartItShows) {
  put("/proc/self/mountinfo", "30 20 0:26 /pod /groups rw - cgroup2 cgroup2 rw");
  limit("/groups/server", "memory.max", 1000, 1);
  limit("/groups", "memory.max", 2000, 1);
  EXPECT_EQ(Cgroup(root_, "0::/pod/server\n").memory_limits().size(), 2);
  EXPECT_FALSE(Cgroup(root_, "0::/pod2/server\n").memory());
  EXPECT_FALSE(Cgroup(root_, "0::/../pod/server\n").memory());
}

TEST_F(MemoryLimits, ZfsCacheAboveItsFloorIsAvailable) {
  put("/proc/meminfo", "MemTotal: 100 kB\nMemAvailable: 2 kB");
  EXPECT_EQ(HostMemory::read(root_).value_or(HostMemory()).available_bytes, 2048);
  put("/proc/spl/kstat/zfs/arcstats",
      "name      type data\nhdr_size  4    7\nc_min     4    1000\nsize      4    9000");
  EXPECT_EQ(HostMemory::read(root_).value_or(HostMemory()).available_bytes, 10048);
}

}  // namespace
}  // namespace cowbell
