#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <csignal>

#include "agent/model/forecast.h"
#include "agent/model/save_tracker.h"
#include "agent/model/server_figures.h"
#include "agent/model/sync_loop.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kMs = 1000;
constexpr uint64_t kMsInNs = 1'000'000;
constexpr int64_t kMb = 1 << 20;

// `fields` are separated by spaces.
std::shared_ptr<ServerPoll> poll_at(int64_t milliseconds, std::string fields = "") {
  std::replace(fields.begin(), fields.end(), ' ', '\n');
  return std::make_shared<ServerPoll>(ServerPoll{.asked_us = milliseconds * kMs,
                                                 .monotonic_us = milliseconds * kMs,
                                                 .unix_ms = milliseconds,
                                                 .info = Info::parse(fields)});
}

SaveSample sample_at(int64_t milliseconds, uint64_t copied_bytes = 0) {
  return {.monotonic_us = milliseconds * kMs,
          .unix_ms = milliseconds,
          .kernel = {.cow = CowFigures{copied_bytes / 4096, copied_bytes},
                     .thp_collapses = CollapseFigures()}};
}

class SaveTrackerTest : public testing::Test {
 protected:
  SaveTrackerTest() { tracker_.polled(poll_at(0, "rdb_saves:0 saves_abandoned:0"), true); }

  void fork(ForkEvent event = {.child_pid = 7}, std::optional<int64_t> throttled_us = {}) {
    tracker_.forked(event, 1000 * kMs, sample_at(1000), throttled_us);
  }
  SaveRecord finish(const std::string& fields = "rdb_saves:1") {
    tracker_.polled(poll_at(10'000'000, fields), true);
    const std::vector<SaveRecord> saves = tracker_.take_finished();
    EXPECT_EQ(saves.size(), 1);
    return saves.at(0);
  }

  SaveTracker tracker_;
};

TEST_F(SaveTrackerTest, AnExitMayComeBeforeItsFork) {
  tracker_.child_exited({.child_pid = 7});
  fork();
  const SaveRecord save = finish();
  EXPECT_EQ(save.outcome, SaveOutcome::kOk);
  EXPECT_EQ(save.kind, SaveKind::kRdb);
  EXPECT_FALSE(save.syncs) << "no probe measured it";
}

TEST_F(SaveTrackerTest, AFailedForkHasARecord) {
  fork({.error = ENOMEM});
  EXPECT_THAT(finish().detail, testing::HasSubstr("Cannot allocate memory"));
}

TEST_F(SaveTrackerTest, AChildThatTheServerEndedIsAbandoned) {
  fork();
  tracker_.child_exited({.child_pid = 7, .wait_status = SIGKILL});
  EXPECT_EQ(finish("rdb_saves:1 saves_abandoned:1").outcome, SaveOutcome::kAbandoned);
}

TEST_F(SaveTrackerTest, ALostExitEventDoesNotLeaveTheSaveRunning) {
  fork();
  for (const int64_t milliseconds : {2000, 3000}) {
    SaveSample sample = sample_at(milliseconds);
    sample.child_gone = true;
    tracker_.sampled(sample);
  }
  EXPECT_EQ(finish("rdb_saves:1 rdb_last_bgsave_status:err").outcome, SaveOutcome::kFailed);
}

TEST_F(SaveTrackerTest, ASaveWhoseEndIsNeverSeenDoesNotHoldUpTheNext) {
  fork();
  tracker_.forked({.child_pid = 8}, 2000 * kMs, sample_at(2000), {});
  tracker_.child_exited({.child_pid = 8});
  tracker_.polled(poll_at(4000, "rdb_saves:2 rdb_last_bgsave_status:ok"), true);
  const std::vector<SaveRecord> saves = tracker_.take_finished();
  ASSERT_EQ(saves.size(), 2);
  EXPECT_EQ(saves[0].outcome, SaveOutcome::kUnknown);
  EXPECT_EQ(saves[1].outcome, SaveOutcome::kOk);
}

TEST_F(SaveTrackerTest, CollapsesAmplifyAndLaterCopiesAreCountedApart) {
  fork();
  tracker_.child_exited(
      {.child_pid = 7,
       .totals = {.cow_faults = 1, .cow_copied_bytes = 4096, .collapse_copied_bytes = 2 * kMb}});
  EXPECT_EQ(finish().amplification, 513);
  EXPECT_EQ(tracker_.copied_after_exit(sample_at(0, 3 * 4096).kernel), 8192);
}

TEST_F(SaveTrackerTest, ALongSavesCurveStaysShortAndEven) {
  fork();
  for (int64_t step = 1; step <= 20'000; ++step)
    tracker_.sampled(sample_at(1000 + step * 50, step));
  const std::vector<CopyPoint> curve = tracker_.running().value_or(SaveRecord()).copy_curve;
  EXPECT_THAT(curve.size(), testing::AllOf(testing::Ge(32), testing::Le(64)));
  for (size_t i = 1; i < curve.size(); ++i) EXPECT_LT(curve[i].seconds - curve[i - 1].seconds, 100);
}

TEST_F(SaveTrackerTest, AThrottledForkIsSplitAndLeftOutOfTheForecast) {
  fork({.child_pid = 7,
        .duration_ns = 500 * kMsInNs,
        .page_table_copy_ns = 9 * kMsInNs,
        .off_cpu_ns = 490 * kMsInNs},
       800 * kMs);
  tracker_.child_exited({.child_pid = 7});
  const SaveRecord save = finish();
  EXPECT_EQ(save.fork_throttled_seconds, 0.49);
  EXPECT_NEAR(forecast_next_save({save}, {}).fork_seconds.value_or(0), 0.01, 1e-9);
}

SaveRecord save_that_needed(int64_t megabytes, SaveOutcome outcome = SaveOutcome::kOk) {
  return {.outcome = outcome,
          .duration_seconds = 4,
          .fork_seconds = 0.02,
          .page_table_bytes = 2 * kMb,
          .dataset_bytes = 1000 * kMb,
          .extra_memory_bytes = megabytes * kMb,
          .changes_per_second = 10'000};
}

int64_t forecast_megabytes(const std::vector<SaveRecord>& saves, const ForecastInputs& now = {}) {
  return forecast_next_save(saves, now).extra_memory_bytes.value_or(-kMb) / kMb;
}

TEST(Forecast, IsAbsentUntilASaveWasMeasured) {
  EXPECT_FALSE(forecast_next_save({}, {.headroom_bytes = kMb}).fits.has_value());
}

TEST(Forecast, GrowsWithTheDataAndTheWriteRate) {
  const std::vector<SaveRecord> saves{save_that_needed(500)};
  const Forecast doubled = forecast_next_save(saves, {4 * kMb, 2000 * kMb, 10'000, 900 * kMb});
  EXPECT_EQ(doubled.fork_seconds, 0.04);
  EXPECT_EQ(doubled.extra_memory_bytes, 1000 * kMb);
  EXPECT_EQ(doubled.fits, false);
  EXPECT_EQ(forecast_megabytes(saves, {.changes_per_second = 30'000}), 875);
  EXPECT_EQ(forecast_megabytes(saves, {.changes_per_second = 0}), 500);
}

TEST(Forecast, PrefersASaveUnderTodaysLoadToEarlierOnesScaledUpToIt) {
  std::vector<SaveRecord> saves{save_that_needed(500), save_that_needed(500),
                                save_that_needed(600)};
  saves.back().changes_per_second = 30'000;
  EXPECT_EQ(forecast_megabytes(saves, {.changes_per_second = 30'000}), 600);
}

TEST(Forecast, DoesNotScaleUpTheSaveOfANearlyEmptyServer) {
  SaveRecord save = save_that_needed(1);
  save.dataset_bytes = kMb;
  EXPECT_EQ(forecast_megabytes({save}, {.dataset_bytes = 2 * kMb}), 2);
  EXPECT_FALSE(forecast_next_save({save}, {.dataset_bytes = 10'000 * kMb}).extra_memory_bytes);
}

TEST(Forecast, AColdFirstForkDoesNotRaiseTheNext) {
  std::vector<SaveRecord> saves(2, save_that_needed(500));
  saves[0].fork_page_table_seconds = saves[1].fork_page_table_seconds = 0.018;
  saves[0].fork_seconds = 0.05;
  EXPECT_DOUBLE_EQ(forecast_next_save(saves, {}).fork_seconds.value_or(0), 0.02);
}

TEST(Forecast, IgnoresAnOutlierButNotASaveThatWasCutShort) {
  EXPECT_EQ(
      forecast_megabytes({save_that_needed(100), save_that_needed(110), save_that_needed(900)}),
      110);
  EXPECT_EQ(
      forecast_megabytes({save_that_needed(100), save_that_needed(300, SaveOutcome::kAbandoned)}),
      300);
}

TEST(SyncLoop, ReplicasThatJoinTogetherAreNoLoopAndALoopClears) {
  const std::string replicas = " slave0:state=online slave1:state=online slave2:state=online";
  SyncLoopDetector detector;
  detector.polled(*poll_at(0, "sync_full:0"));
  EXPECT_FALSE(detector.polled(*poll_at(1000, "sync_full:3" + replicas)));
  const auto loop =
      detector.polled(*poll_at(21'000, "sync_full:5 master_repl_offset:80000000" + replicas));
  EXPECT_EQ(loop.value_or(SyncLoop()).stream_bytes_per_second, 4e6);
  EXPECT_FALSE(detector.polled(*poll_at(82'000, "sync_full:5" + replicas)));
}

TEST(SyncLoop, IsSeenWhenEachRoundTakesManyMinutes) {
  SyncLoopDetector detector;
  std::optional<SyncLoop> loop;
  for (int round = 0; round <= 3; ++round) {
    const std::string fields = "slave0:state=send_bulk sync_full:" + std::to_string(round);
    loop = detector.polled(*poll_at(round * int64_t{900'000}, fields));
  }
  EXPECT_TRUE(loop);
}

TEST(SaveOverdue, CountsFromTheEarliestPointWhoseChangesAreReached) {
  const auto poll = poll_at(1'000'000, "rdb_last_save_time:100 rdb_changes_since_last_save:150");
  EXPECT_FALSE(save_overdue_seconds(*poll));
  poll->config = std::make_shared<ServerConfig>(ServerConfig{{"save", "3600 1 300 100 60 10000"}});
  EXPECT_EQ(save_overdue_seconds(*poll), 600);
}

}  // namespace
}  // namespace cowbell::agent
