#include "agent/model/timeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "agent/watch/store_files.h"
#include "agent/watch/timeline_watch.h"

namespace cowbell::agent {
namespace {

constexpr int64_t kEpochMs = 1'700'000'000'000;
constexpr int64_t kHourMs = 3'600'000;

TEST(Timeline, StaysBoundedAndKeepsItsTotalsAndGaps) {
  Timeline timeline;
  std::mt19937 random(1);
  const int64_t end_ms = kEpochMs + 10 * kHourMs;
  const int64_t gap_ms = kEpochMs + kHourMs;
  int64_t commands = 0;
  for (int64_t at_ms = kEpochMs; at_ms < end_ms; at_ms += 4000) {
    if (at_ms == gap_ms) continue;
    const auto count = static_cast<int64_t>(random() % 1000);
    timeline.add({.from_unix_ms = at_ms, .to_unix_ms = at_ms + 4000, .commands = count});
    commands += count;
  }
  EXPECT_LT(timeline.samples().size(), 750);
  const std::vector<TimelineSample> samples = timeline.samples_between(kEpochMs, end_ms, 10);
  EXPECT_LE(samples.size(), 12);
  TimelineSample totals;
  for (const TimelineSample& sample : samples) {
    totals.absorb(sample);
    EXPECT_TRUE(sample.to_unix_ms <= gap_ms || sample.from_unix_ms >= gap_ms + 4000);
  }
  EXPECT_EQ(totals.commands, commands);
}

TEST(Timeline, ForgetsAfterAWeekAndWhenAServerKeepsComingAndGoing) {
  Timeline timeline;
  int64_t at_ms = kEpochMs;
  for (; at_ms < kEpochMs + 3000 * 2000; at_ms += 2000) {
    timeline.add({at_ms, at_ms + 1000});
    timeline.put({EventKind::kOutage, at_ms + 1000, at_ms + 2000});
    ASSERT_LE(timeline.samples().size(), Timeline::kMostSamples);
  }
  EXPECT_EQ(timeline.events().size(), Timeline::kMostEvents);
  const int64_t later_ms = at_ms + Timeline::kKeptMs;
  for (at_ms = later_ms; at_ms < later_ms + 100'000; at_ms += 1000)
    timeline.add({at_ms, at_ms + 1000});
  EXPECT_EQ(timeline.samples().front().from_unix_ms, later_ms);
  EXPECT_TRUE(timeline.events().empty());
}

class TimelineWatchTest : public testing::Test {
 protected:
  TimelineWatchTest() {
    std::string pattern = testing::TempDir() + "cowbell-timeline-XXXXXX";
    folder_.path = mkdtemp(pattern.data());
    folder_.worker = worker_.get();
    restart_agent();
  }
  ~TimelineWatchTest() override {
    worker_->drain();
    std::filesystem::remove_all(folder_.path);
  }

  void restart_agent() {
    worker_->drain();
    watch_ = *TimelineWatch::open(folder_, "cache");
  }
  // `fields` are separated by spaces.
  void poll(int second, std::string fields, int64_t own_commands = 0, int64_t clock_step_ms = 0) {
    std::ranges::replace(fields, ' ', '\n');
    const int64_t unix_ms = kEpochMs + second * 1000 + clock_step_ms;
    watch_.observe(
        {.availability = Availability::kUp,
         .poll = std::make_shared<ServerPoll>(ServerPoll{.monotonic_us = second * 1'000'000,
                                                         .unix_ms = unix_ms,
                                                         .info = Info::parse(fields),
                                                         .own_commands = own_commands})},
        unix_ms);
    worker_->drain();
  }
  void see(int second, Availability availability) {
    watch_.observe({.availability = availability, .problem = "why"}, kEpochMs + second * 1000);
    worker_->drain();
  }
  const Timeline& timeline() const { return watch_.timeline()->timeline; }
  std::vector<std::string> events() const {
    std::vector<std::string> told;
    for (const TimelineEvent& event : timeline().events()) {
      told.push_back(std::string(kEventKindNames[size_t(event.kind)]) + " " +
                     std::to_string((event.from_unix_ms - kEpochMs) / 1000) + "-" +
                     (event.ongoing ? "" : std::to_string((event.to_unix_ms - kEpochMs) / 1000)));
    }
    return told;
  }
  std::string path() const { return folder_.path + "/" + file_name_for("cache"); }

  StoreFolder folder_;
  std::unique_ptr<Worker> worker_ = start_worker_thread("test");
  TimelineWatch watch_;
};

TEST_F(TimelineWatchTest, CountsOnlyClientsCommands) {
  poll(1, "total_commands_processed:100 cmdstat_info:calls=5,usec=500", 10);
  poll(2, "total_commands_processed:150 cmdstat_info:calls=47,usec=900 cmdstat_get:calls=8,usec=16",
       52);
  poll(3, "total_commands_processed:2", 94);  // After CONFIG RESETSTAT.
  ASSERT_EQ(timeline().samples().size(), 2);
  EXPECT_EQ(timeline().samples()[0].commands, 8);
  EXPECT_EQ(timeline().samples()[0].command_us, 16);
  EXPECT_EQ(timeline().samples()[1].commands, 0);
}

TEST_F(TimelineWatchTest, NoticesARestartAndANewRoleThatCameWhileTheAgentWasAway) {
  poll(1, "run_id:a role:master used_memory:7");
  poll(2, "run_id:a role:master used_memory:7");
  watch_.finish(kEpochMs + 3000);
  const std::vector<TimelineSample> samples = timeline().samples();
  restart_agent();
  poll(100, "run_id:b role:slave uptime_in_seconds:41");
  EXPECT_EQ(timeline().samples(), samples);
  EXPECT_THAT(events(), testing::ElementsAre("unwatched 3-100", "restart 60-60", "role 100-100"));
}

TEST_F(TimelineWatchTest, AnOutageLastsThroughAShortAbsenceOfTheAgentButNotALongOne) {
  see(1, Availability::kDown);
  restart_agent();
  see(5, Availability::kDown);
  EXPECT_THAT(events(), testing::ElementsAre("outage 1-", "unwatched 1-5"));
  restart_agent();
  see(500, Availability::kDown);
  EXPECT_THAT(events(), testing::ElementsAre("outage 1-5", "unwatched 1-5", "unwatched 5-500",
                                             "outage 500-"));
}

TEST_F(TimelineWatchTest, SamplesStayInOrderWhenTheClockIsSet) {
  for (int second = 1; second <= 20; ++second) poll(second, "");
  poll(21, "", 0, -10'000);
  poll(22, "", 0, kHourMs);
  int64_t end_ms = 0;
  for (const TimelineSample& sample : timeline().samples()) {
    EXPECT_GE(sample.from_unix_ms, end_ms);
    EXPECT_EQ(sample.to_unix_ms - sample.from_unix_ms, 1000);
    end_ms = sample.to_unix_ms;
  }
  EXPECT_EQ(end_ms, kEpochMs + kHourMs + 22'000);
}

TEST_F(TimelineWatchTest, DropsALineThatWasCutShortAndRefusesAnotherVersion) {
  for (int second = 1; second <= 11; ++second) poll(second, "");
  std::ofstream(path(), std::ios::app) << "[1700000011000,1700000012000,0,5";
  restart_agent();
  EXPECT_EQ(timeline().samples().size(), 10);
  std::ofstream(path()) << R"({"format":"cowbell-timeline","version":2})"
                        << "\n";
  EXPECT_FALSE(TimelineWatch::open(folder_, "cache"));
}

}  // namespace
}  // namespace cowbell::agent
