#include "server/store/memory/huge_pages.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace cowbell {
namespace {

using Use = HugePageChoice::Use;

class HugePageChoices : public testing::Test {
 protected:
  static constexpr const char* kThp = "sys/kernel/mm/transparent_hugepage/";

  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }
  HugePageChoice on(const std::string& release, const std::string& modes,
                    bool only_if_safe = true) const {
    put("proc/sys/kernel/osrelease", release);
    put(std::string(kThp) + "enabled", modes);
    return choose_huge_pages(root_, true, only_if_safe);
  }

  std::filesystem::path root_ = testing::TempDir() + "huge-pages-" + std::to_string(getpid());
};

TEST_F(HugePageChoices, FollowWhatTheKernelCanDo) {
  EXPECT_EQ(on("5.4.0-42-generic", "[always] madvise never").use, Use::kNo);
  EXPECT_EQ(on("5.4.0-42-generic", "[always] madvise never", false).use, Use::kAsTheHostDecides);
  EXPECT_EQ(on("5.10.0", "always [madvise] never").use, Use::kYes);
  // A vendor's older kernel may be able to collapse.
  EXPECT_FALSE(choose_huge_pages(root_, true, true, false).rebuilds);
  EXPECT_TRUE(choose_huge_pages(root_, true, true, true).rebuilds);
}

TEST_F(HugePageChoices, LeaveAloneHugePagesThatAreLargerThanAChunk) {
  put(std::string(kThp) + "hpage_pmd_size", std::to_string(512 << 20));
  EXPECT_EQ(on("6.12.0", "[always] madvise never").reason,
            "this kernel's huge pages are 512 MB, too large for the heap");
}

TEST_F(HugePageChoices, RespectEveryWayOfSayingNo) {
  EXPECT_EQ(choose_huge_pages(root_, true, true).reason,
            "this kernel has no transparent huge pages");
  EXPECT_EQ(on("6.12.0", "always madvise [never]").use, Use::kNo);
  ASSERT_EQ(on("6.12.0", "[always] madvise never").use, Use::kYes);
  EXPECT_EQ(choose_huge_pages(root_, false, true).use, Use::kNo);

  put(std::string(kThp) + "hugepages-2048kB/enabled", "always inherit madvise [never]");
  EXPECT_EQ(on("6.12.0", "[always] madvise never").use, Use::kNo);
  put(std::string(kThp) + "hugepages-2048kB/enabled", "always [inherit] madvise never");
  put("proc/self/status", "Name:\tserver\nTHP_enabled:\t0");
  EXPECT_EQ(on("6.12.0", "[always] madvise never").reason,
            "the process was started with THP disabled");
}

}  // namespace
}  // namespace cowbell
