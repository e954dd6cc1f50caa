#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "agent/model/findings.h"
#include "agent/sources/cpu_meter.h"

namespace cowbell::agent::thread_advice_test {
namespace {

class CpuMeterTest : public testing::Test {
 protected:
  CpuMeterTest() { EXPECT_NE(mkdtemp(root_.data()), nullptr); }
  ~CpuMeterTest() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  // A host of eight CPUs, of which the server keeps the first busy.
  std::optional<CpuUse> measure_at(int seconds) {
    const std::string pid = std::to_string(getpid());
    write("/proc/" + pid + "/status", "Cpus_allowed:\t4f\nCpus_allowed_list:\t0-3,6\n");
    write("/proc/" + pid + "/task/" + pid + "/stat", pid + " (a b) R 1 1 1 0 0 0 0 0 0 0 " +
                                                         std::to_string(20 * seconds) + " " +
                                                         std::to_string(75 * seconds) + " 0 0");
    std::string stat = "cpu  0 0 0 " + std::to_string(700 * seconds) + " 0\ncpu0 9 0 9 0 0\n";
    for (int cpu = 1; cpu < 8; ++cpu) {
      stat += "cpu" + std::to_string(cpu) + " 0 0 0 " + std::to_string(100 * seconds) + " 0\n";
    }
    write("/proc/stat", stat);
    return meter_.measure(root_, *Process::open(root_, getpid()), Cgroup(root_, "0::/a/b\n"),
                          seconds * int64_t{1'000'000});
  }

  std::string root_ = testing::TempDir() + "cowbell-test-XXXXXX";
  CpuMeter meter_;
};

TEST_F(CpuMeterTest, SpareCoresAreThoseThatTheServerMayUse) {
  EXPECT_FALSE(measure_at(10));
  const CpuUse use = measure_at(20).value_or(CpuUse());
  EXPECT_DOUBLE_EQ(use.command_thread_user, 0.2);
  EXPECT_DOUBLE_EQ(use.command_thread_kernel, 0.75);
  EXPECT_DOUBLE_EQ(use.spare, 4);
  write("/sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/a/cpu.max", "100000 50000\n");
  EXPECT_DOUBLE_EQ(measure_at(30).value_or(CpuUse()).spare, 1.05);
}

TEST_F(CpuMeterTest, TheThreadsTimeIsTheKernelsOwn) {
  const auto seconds = [] {
    timespec spent{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return static_cast<double>(spent.tv_sec) + static_cast<double>(spent.tv_nsec) / 1e9;
  };
  const Result<Process> self = Process::open("", getpid());
  meter_.measure("", *self, Cgroup(), 0);
  for (const double end = seconds() + 0.2; seconds() < end;) {
  }
  const CpuUse use = meter_.measure("", *self, Cgroup(), 10'000'000).value_or(CpuUse());
  EXPECT_NEAR(10 * (use.command_thread_user + use.command_thread_kernel), 0.2, 0.035);
}

std::string fix_for(CpuUse cpu, float commands, std::string_view info = "cowbell_version:1",
                    const std::string& threads = "1") {
  auto poll = std::make_shared<ServerPoll>(ServerPoll{.info = Info::parse(info)});
  poll->config = std::make_shared<ServerConfig>(ServerConfig{{"io-threads", threads}});
  TargetState state;
  state.poll = poll;
  state.cpu = cpu;
  state.history = std::make_shared<std::vector<Activity>>(1, Activity{.commands = commands});
  std::vector<Finding> findings;
  examine_service(state, 0, findings);
  const auto found = std::ranges::find(findings, "io_threads", &Finding::check);
  return found == findings.end() ? "" : found->fix;
}

TEST(ThreadAdvice, TakesAThreadFullOfSocketWorkAndIdleCores) {
  using testing::StartsWith;
  EXPECT_THAT(fix_for({0.2, 0.75, 2.9}, 1e5), StartsWith("Set io-threads 3 and restart"));
  EXPECT_THAT(fix_for({0.2, 0.75, 60}, 1e5, "redis_version:7.0.15"),
              StartsWith("Set io-threads 8 and io-threads-do-reads yes"));
  EXPECT_EQ(fix_for({0.2, 0.75, 1}, 1e5), "");
  EXPECT_EQ(fix_for({0.1, 0.4, 7}, 1e5), "");
  EXPECT_EQ(fix_for({0.8, 0.15, 7}, 1e6), "");
  EXPECT_EQ(fix_for({0.2, 0.75, 7}, 100), "");
  EXPECT_EQ(fix_for({0.2, 0.75, 7}, 1e5, "rdb_bgsave_in_progress:1"), "");
  EXPECT_EQ(fix_for({0.2, 0.75, 7}, 1e5, "cowbell_version:1", "4"), "");
}

}  // namespace
}  // namespace cowbell::agent::thread_advice_test
