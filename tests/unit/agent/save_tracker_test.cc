// Saves of servers other than Redis 7.0, and the memory that a save is found to take.

#include "agent/model/save_tracker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

namespace cowbell::agent {
namespace {

class SavesAsPolled : public testing::Test {
 protected:
  // `fields` are separated by spaces. Polls are a second apart.
  void poll(std::string fields, bool probed = false) {
    std::replace(fields.begin(), fields.end(), ' ', '\n');
    now_us_ += 1'000'000;
    tracker_.polled(std::make_shared<ServerPoll>(ServerPoll{
                        .asked_us = now_us_, .monotonic_us = now_us_, .info = Info::parse(fields)}),
                    probed);
  }
  void read(int64_t parent, int64_t child) {
    tracker_.sampled({.monotonic_us = now_us_, .memory = SaveMemory{parent, child, 1000}});
  }
  SaveRecord only_record() {
    const std::vector<SaveRecord> saves = tracker_.take_finished();
    EXPECT_EQ(saves.size(), 1);
    return saves.at(0);
  }

  SaveTracker tracker_;
  int64_t now_us_ = 0;
};

TEST_F(SavesAsPolled, ASyncThatSendsTheStreamAlongsideIsASync) {
  poll("total_forks:0 rdb_saves:0");
  poll("total_forks:1 rdb_saves:0 rdb_bgsave_in_progress:1 slave0:state=send_bulk_and_stream");
  EXPECT_EQ(tracker_.running().value_or(SaveRecord()).kind, SaveKind::kSync);
}

TEST_F(SavesAsPolled, ASyncIsStillOneOnceItsReplicaHasStoppedWaiting) {
  poll("total_forks:0 rdb_saves:0 sync_full:0");
  poll("total_forks:1 rdb_saves:0 sync_full:1 rdb_bgsave_in_progress:1 slave0:state=online");
  EXPECT_EQ(tracker_.running().value_or(SaveRecord()).kind, SaveKind::kSync);
}

TEST_F(SavesAsPolled, AServerWithoutCountersStillShowsAShortSave) {
  poll("latest_fork_usec:90 rdb_last_save_time:5");
  poll("latest_fork_usec:90 rdb_last_save_time:5");
  poll("latest_fork_usec:85 rdb_last_save_time:7 rdb_last_bgsave_status:ok");
  const SaveRecord save = only_record();
  EXPECT_EQ(save.kind, SaveKind::kRdb);
  EXPECT_EQ(save.outcome, SaveOutcome::kOk);
}

TEST_F(SavesAsPolled, ASaveWithoutAForkHasARecordAndNoneOfAForksFigures) {
  const std::string stale = "total_forks:1 latest_fork_usec:90 rdb_last_cow_size:500 ";
  poll(stale + "rdb_saves:1 rdb_last_bgsave_type:fork", true);
  poll(stale + "rdb_saves:2 rdb_bgsave_in_progress:1 rdb_current_bgsave_type:forkless", true);
  EXPECT_TRUE(tracker_.running());
  poll(stale + "rdb_saves:2 rdb_last_bgsave_type:forkless rdb_last_bgsave_status:ok", true);
  const SaveRecord save = only_record();
  EXPECT_EQ(save.outcome, SaveOutcome::kOk);
  EXPECT_FALSE(save.fork_seconds || save.extra_memory_bytes);
}

TEST_F(SavesAsPolled, ASaveWhoseChildSucceedsFailsIfItsServerCannotKeepTheFile) {
  poll("total_forks:0 rdb_saves:0", true);
  tracker_.forked({.child_pid = 7}, now_us_, {.monotonic_us = now_us_}, std::nullopt);
  tracker_.child_exited({.child_pid = 7});
  poll("total_forks:1 rdb_saves:1 rdb_bgsave_in_progress:1 rdb_last_bgsave_status:ok", true);
  poll("total_forks:1 rdb_saves:1 rdb_last_bgsave_status:err", true);
  EXPECT_EQ(only_record().outcome, SaveOutcome::kFailed);
}

TEST_F(SavesAsPolled, AChildThatIsCancelledBeforeItHasAHandlerIsStillCancelled) {
  poll("total_forks:0", true);
  tracker_.forked({.child_pid = 7}, now_us_, {.monotonic_us = now_us_}, std::nullopt);
  tracker_.child_exited({.child_pid = 7, .wait_status = SIGUSR1});
  poll("total_forks:1", true);
  EXPECT_EQ(only_record().detail, "cancelled by the server");
}

TEST_F(SavesAsPolled, ALongSaveWhoseChildCannotBeWatchedIsNotCalledStuck) {
  poll("total_forks:0");
  poll("total_forks:1 rdb_bgsave_in_progress:1");
  tracker_.sampled({.monotonic_us = now_us_ + 600'000'000, .child_gone = true});
  EXPECT_EQ(tracker_.no_progress_seconds(), std::nullopt);
}

TEST_F(SavesAsPolled, APeakThatCowbellsOwnReadingsMissedStillCounts) {
  const std::string cowbell = "cowbell_version:1 used_memory_rss:1000 ";
  poll(cowbell + "total_forks:0");
  poll(cowbell + "total_forks:1 rdb_bgsave_in_progress:1");
  read(1000, 0);
  read(1100, 800);
  poll(cowbell + "total_forks:1 rdb_last_bgsave_status:ok rdb_last_cow_size:50");
  EXPECT_EQ(only_record().extra_memory_bytes, 900);
}

TEST_F(SavesAsPolled, PagesThatOnlyTheChildHoldsCountOnceTheParentHasReplacedThem) {
  poll("total_forks:0");
  poll("total_forks:1 rdb_bgsave_in_progress:1");
  read(100, 900);
  EXPECT_EQ(tracker_.running().value_or(SaveRecord()).extra_memory_bytes, 0);
  read(700, 900);
  poll("total_forks:1 rdb_last_bgsave_status:ok rdb_last_cow_size:950");
  EXPECT_EQ(only_record().extra_memory_bytes, 600);
}

TEST_F(SavesAsPolled, TheChildsPeakIsNotAddedToAParentThatOnlyGrewBackLater) {
  poll("total_forks:0");
  poll("total_forks:1 rdb_bgsave_in_progress:1");
  read(100, 900);
  read(1000, 500);
  poll("total_forks:1 rdb_last_bgsave_status:ok rdb_last_cow_size:900");
  EXPECT_EQ(only_record().extra_memory_bytes, 500);
}

}  // namespace
}  // namespace cowbell::agent
