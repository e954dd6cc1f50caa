// Causes are tested on input as the probes gave it: the stacks are those of real stalls, cut short.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>

#include "agent/model/record_json.h"
#include "agent/model/save_board.h"
#include "agent/model/stall_advice.h"
#include "agent/model/stall_cause.h"
#include "agent/model/stall_history.h"
#include "agent/model/stall_tracker.h"
#include "agent/sources/split.h"

namespace cowbell::agent::stall_test {
namespace {

using enum StallCause;
using testing::HasSubstr;

constexpr int64_t kMs = 1000;
constexpr uint64_t kMsInNs = 1'000'000;

// `fields` are separated by spaces.
std::shared_ptr<ServerPoll> poll_at(int64_t milliseconds, std::string fields = "",
                                    std::vector<SlowCommand> slow = {}) {
  std::replace(fields.begin(), fields.end(), ' ', '\n');
  return std::make_shared<ServerPoll>(ServerPoll{.asked_us = milliseconds * kMs,
                                                 .monotonic_us = milliseconds * kMs,
                                                 .unix_ms = milliseconds,
                                                 .info = Info::parse(fields),
                                                 .slow_commands = std::move(slow)});
}

StackSample running(std::string_view user, std::string_view kernel = "", uint64_t mark = 1) {
  StackSample sample{.weight_ns = 4 * kMsInNs, .in_kernel = !kernel.empty()};
  for (const std::string_view name : split_at(user, " ")) {
    sample.user_frames.push_back({std::string(name), mark});
  }
  for (const std::string_view name : split_at(kernel, " ")) sample.kernel_frames.emplace_back(name);
  return sample;
}

StackSample blocked(std::string_view user, std::string_view kernel, int call = -1,
                    FileType type = FileType::kNone, const std::string& file = "") {
  StackSample sample = running(user, kernel);
  sample.blocked = true;
  sample.call = call;
  sample.file_type = type;
  sample.descriptor = 1;
  sample.file_name = file;
  return sample;
}

StallEvent turn_of(const TurnAccount& spent, std::vector<StackSample> samples = {}) {
  return {.duration_ns = spent.running_ns + spent.cpu_wait_ns + spent.blocked_ns +
                         spent.stopped_ns + spent.stolen_ns,
          .account = spent,
          .samples = std::move(samples)};
}

StallClues clues_of(const TurnAccount& spent, std::vector<StackSample> samples = {}) {
  StallEvent turn = turn_of(spent, std::move(samples));
  return {.seconds = static_cast<double>(turn.duration_ns) / 1e9,
          .threshold_seconds = 0.01,
          .turn = turn};
}

TEST(StallCause, TheDeepestWins) {
  StallClues clues = clues_of({.running_ns = 1000 * kMsInNs});
  clues.slow_commands = {{.duration_us = 1000 * kMs, .name = "BGSAVE"}};
  EXPECT_EQ(explain_stall(clues).cause, kSlowCommand);
  TurnAccount& spent = clues.turn->account;
  spent.fork_ns = 900 * kMsInNs;
  EXPECT_EQ(explain_stall(clues).cause, kFork);
  spent.compaction_ns = 700 * kMsInNs;
  EXPECT_EQ(explain_stall(clues).cause, kReclaim);
  EXPECT_EQ(explain_stall(clues).command, "BGSAVE");
  spent.running_ns = 200 * kMsInNs;
  spent.cpu_wait_ns = 800 * kMsInNs;
  clues.throttled_seconds = 0.8;
  EXPECT_EQ(explain_stall(clues).cause, kCpuThrottling);
}

TEST(StallCause, ACommandThatOnlyLostTheCpuIsNotSlow) {
  const auto explained = [](uint64_t running_ms, uint64_t waiting_ms) {
    StallClues clues = clues_of({.running_ns = running_ms * kMsInNs,
                                 .cpu_wait_ns = waiting_ms * kMsInNs,
                                 .rival_pid = 7,
                                 .rival_name = "gzip"});
    clues.slow_commands = {{.duration_us = int64_t(running_ms + waiting_ms) * kMs, .name = "SET"}};
    return explain_stall(clues);
  };
  EXPECT_EQ(explained(50, 950).cause, kCpuWait);
  EXPECT_EQ(explained(50, 950).evidence,
            "it waited 950 ms for a CPU on a busy host, behind gzip (process 7)");
  EXPECT_EQ(explained(500, 500).cause, kSlowCommand);
  EXPECT_THAT(explained(500, 500).evidence, HasSubstr("SET took 1.0 s; it waited 500 ms"));
  // Its own time falls just short of blame, and that of the whole turn does not.
  StallClues starved = clues_of({.running_ns = 66 * kMsInNs, .cpu_wait_ns = 349 * kMsInNs},
                                {running("main aeMain")});
  starved.slow_commands = {{.duration_us = 330 * kMs, .name = "EVAL"}};
  EXPECT_EQ(explain_stall(starved).cause, kCpuWait);
  // Without the wait it would have been no stall.
  EXPECT_EQ(explained(7, 7).cause, kCpuWait);
}

TEST(StallCause, StolenTimeIsNotTheCommands) {
  StallClues clues =
      clues_of({.running_ns = 3 * kMsInNs, .stolen_ns = 85 * kMsInNs, .user_ticks = 1},
               {running("main call getCommand")});
  clues.slow_commands = {{.duration_us = 86 * kMs, .name = "GET"}};
  const StallRecord stall = explain_stall(clues);
  EXPECT_EQ(stall.cause, kSteal);
  EXPECT_EQ(stall.command, "");
  EXPECT_EQ(stall.split, (StallSplit{0.003, 0, 0, 0, 0, 0.085, 0}));
}

TEST(StallCause, WhereItWasBlockedTells) {
  const auto explained = [](const StackSample& sample) {
    return explain_stall(clues_of({.running_ns = kMsInNs, .blocked_ns = 99 * kMsInNs}, {sample}));
  };
  const std::string_view get = "main call getCommand dictFind";
  EXPECT_EQ(explained(blocked(get, "handle_mm_fault do_swap_page io_schedule")).cause, kSwap);
  EXPECT_EQ(explained(blocked(get, "do_swap_page try_to_free_mem_cgroup_pages")).cause, kReclaim);
  EXPECT_EQ(explained(blocked(get, "mem_cgroup_handle_over_high schedule_timeout")).cause,
            kReclaim);
  EXPECT_EQ(explained(blocked(get, "rwsem_down_read_slowpath")).cause, kBlocked);
  EXPECT_EQ(explained(blocked("", "balance_dirty_pages", SYS_write, FileType::kFile, "a")).cause,
            kDisk);
  EXPECT_EQ(explained(blocked("", "fifo_open", SYS_openat)).cause, kBlocked);
  EXPECT_EQ(
      explained(blocked("main serverLogRaw", "pipe_write", SYS_write, FileType::kPipe)).evidence,
      "it was blocked for 99 ms in write on a pipe (descriptor 1), called by serverLogRaw");
  EXPECT_EQ(explained(blocked("main call debugCommand", "do_nanosleep", SYS_nanosleep)).evidence,
            "DEBUG took 99 ms");
  EXPECT_EQ(explained(blocked("main serverCron", "do_nanosleep", SYS_nanosleep)).cause, kBlocked);
}

TEST(StallCause, DroppingABigFilesPagesIsTheDisksThoughNothingSleeps) {
  const auto cause_in = [](int call, std::string_view kernel) {
    StackSample sample = running("main serverCron", kernel);
    sample.call = call;
    return explain_stall(clues_of({.running_ns = 90 * kMsInNs}, {sample})).cause;
  };
  EXPECT_EQ(cause_in(SYS_renameat, "dput evict truncate_inode_pages_range"), kDisk);
  EXPECT_EQ(cause_in(SYS_close, "__fput evict truncate_inode_pages_range"), kDisk);
  EXPECT_EQ(cause_in(SYS_close, "__fput sock_close tcp_close"), kBusy);
}

TEST(StallCause, OneCommandIsToldFromManyByItsStartTime) {
  std::vector<StackSample> one;
  std::vector<StackSample> many;
  for (uint64_t i = 1; i <= 20; ++i) {
    one.push_back(running("main processCommand call lrangeCommand", "", 5));
    many.push_back(running("main processCommand call lrangeCommand", "", i));
  }
  EXPECT_EQ(explain_stall(clues_of({.running_ns = 80 * kMsInNs}, one)).command, "LRANGE");
  EXPECT_EQ(explain_stall(clues_of({.running_ns = 80 * kMsInNs}, many)).cause, kBusy);
}

TEST(StallCause, WorkIsNamedByItsStack) {
  const auto explained = [](std::string_view frames) {
    return explain_stall(
        clues_of({.running_ns = 40 * kMsInNs}, {running(frames), running(frames)}));
  };
  EXPECT_EQ(explained("main processCommand performEvictions dbGenericDelete").cause, kEviction);
  EXPECT_EQ(explained("main call getCommand expireIfNeeded dictRelease").cause, kExpiry);
  EXPECT_EQ(explained("main call saddCommand dictAddRaw _dictExpand").work, "rehashing");
  EXPECT_EQ(explained("main serverCron databasesCron dictRehash").cause, kBusy);
  EXPECT_EQ(explained("main aeProcessEvents SSL_accept").work, "tls_handshakes");
}

TEST(StallCause, WithNeitherStacksNorInfoItIsUnknown) {
  EXPECT_EQ(explain_stall(clues_of({.running_ns = 40 * kMsInNs})).cause, kUnknown);
}

TEST(StallCause, EachHasAdviceOfItsOwn) {
  std::set<std::string_view> advice;
  for (size_t cause = 0; cause < kStallCauseNames.size(); ++cause) {
    advice.insert(advice_for({.cause = StallCause(cause)}));
  }
  EXPECT_EQ(advice.size(), kStallCauseNames.size());
}

TEST(StallRecord, ManyStacksAreFoldedWithoutLosingTime) {
  std::vector<StackSample> samples(30, running("main call keysCommand"));
  for (int i = 0; i < 40; ++i) samples.push_back(running("main call f" + std::to_string(i)));
  const StallRecord stall = explain_stall(clues_of({.running_ns = 700 * kMsInNs}, samples));
  ASSERT_LE(stall.stacks->size(), 16);
  EXPECT_EQ(stall.stacks->front().frames, "main;call;keysCommand");
  double seconds = 0;
  for (const StallStack& stack : *stall.stacks) seconds += stack.seconds;
  EXPECT_NEAR(seconds, 0.7, 1e-9);
  EXPECT_EQ(Json(Json(stall).get<StallRecord>()), Json(stall));
}

class StallTrackerTest : public testing::Test {
 protected:
  StallTrackerTest() {
    tracker_.polled(poll_at(900), at(900));
    exchange(975, 975);
  }

  Moment at(int64_t milliseconds) const { return {milliseconds * kMs, milliseconds, loop_}; }
  void exchange(int64_t asked_ms, int64_t answered_ms, int blocked_clients = 0) {
    tracker_.exchanged({asked_ms * kMs, answered_ms * kMs},
                       Info::parse("blocked_clients:" + std::to_string(blocked_clients)),
                       at(answered_ms));
  }
  void turn(int64_t ended_ms, const StallEvent& event) {
    tracker_.observe({0, ended_ms * kMsInNs, event});
    loop_->turns_ns += event.duration_ns;
  }
  std::vector<StallRecord> stalls_after(const std::shared_ptr<ServerPoll>& poll) {
    tracker_.polled(poll, at(poll->unix_ms));
    std::vector<StallRecord> stalls;
    for (const StallClues& clues : tracker_.take(at(poll->unix_ms), true)) {
      stalls.push_back(explain_stall(clues));
    }
    return stalls;
  }

  std::optional<LoopFigures> loop_ = LoopFigures();
  StallTracker tracker_{"redis://a:1", {}};
};

TEST_F(StallTrackerTest, ATurnAndTheHeartbeatThatItDelayedAreOneStall) {
  exchange(1000, 1100);
  // The turn has not been seen to end yet.
  loop_->turn_started_ns = 980 * kMsInNs;
  EXPECT_TRUE(stalls_after(poll_at(1101)).empty());
  loop_->turn_started_ns = 0;
  turn(1100, turn_of({.running_ns = 120 * kMsInNs, .fork_ns = 119 * kMsInNs}));
  const std::vector<StallRecord> stalls = stalls_after(poll_at(1102));
  ASSERT_EQ(stalls.size(), 1);
  EXPECT_EQ(stalls[0].cause, kFork);
  EXPECT_EQ(stalls[0].started_unix_ms, 980);
  EXPECT_EQ(stalls[0].duration_seconds, 0.12);
}

TEST_F(StallTrackerTest, ALateReplyIsTheNetworksOnlyIfTheLoopWasFree) {
  exchange(1000, 1100);
  EXPECT_EQ(stalls_after(poll_at(1101)).at(0).cause, kNetwork);
  exchange(1200, 1300);
  loop_->turns_ns += 80 * kMsInNs;
  EXPECT_TRUE(stalls_after(poll_at(1301)).empty());
  exchange(1375, 1375);
  exchange(1400, 1500);
  EXPECT_EQ(stalls_after(poll_at(1501, "cmdstat_client|pause:calls=1")).at(0).cause, kPaused);
}

TEST_F(StallTrackerTest, AStallFromBeforeTheLoopWasFirstSeenIsNotTheNetworks) {
  loop_.reset();
  exchange(990, 990);
  loop_.emplace();
  exchange(1000, 1100);
  EXPECT_EQ(stalls_after(poll_at(1101, "", {{0, 1, 100 * kMs, "KEYS"}})).at(0).command, "KEYS");
}

TEST_F(StallTrackerTest, ASlowCommandFitsItsStallThoughTheAgentSawTheReplyLate) {
  loop_.reset();
  tracker_.exchanged({980 * kMs, 1080 * kMs}, Info(), at(1110));
  const StallRecord stall = stalls_after(poll_at(1111, "", {{0, 1, 125 * kMs, "KEYS"}})).at(0);
  EXPECT_EQ(stall.command, "KEYS");
  EXPECT_EQ(stall.duration_seconds, 0.125);
}

TEST_F(StallTrackerTest, BlockedClientsAreAStallOnlyInAPause) {
  exchange(1000, 1000, 3);
  exchange(1200, 1200, 3);
  exchange(1225, 1225, 0);
  EXPECT_TRUE(stalls_after(poll_at(1300)).empty());
  exchange(1400, 1400, 0);
  exchange(1420, 1420, 2);
  exchange(1600, 1600, 2);
  exchange(1620, 1620, 0);
  const StallRecord stall = stalls_after(poll_at(1700, "cmdstat_client|pause:calls=1")).at(0);
  EXPECT_EQ(stall.evidence, "CLIENT PAUSE held writes back for 200 ms");
}

TEST_F(StallTrackerTest, ASlowCommandIsBlamedOnlyForTimeThatItCovers) {
  turn(1100, turn_of({.running_ns = 100 * kMsInNs}));
  turn(1200, turn_of({.running_ns = 31 * kMsInNs}));
  turn(1300, turn_of({.running_ns = 12 * kMsInNs}));
  const auto stalls = stalls_after(poll_at(1301, "", {{0, 1, 30 * kMs, "KEYS"}}));
  ASSERT_EQ(stalls.size(), 3);
  EXPECT_EQ(stalls[0].cause, kBusy);
  EXPECT_EQ(stalls[1].command, "KEYS");
  EXPECT_EQ(stalls[2].cause, kBusy);
  // The entry is still the log's last.
  turn(1400, turn_of({.running_ns = 31 * kMsInNs}));
  EXPECT_EQ(stalls_after(poll_at(1401, "", {{0, 1, 30 * kMs, "KEYS"}})).at(0).cause, kBusy);
}

TEST_F(StallTrackerTest, SlowCommandsOfLikeLengthKeepTheirOrder) {
  turn(1120, turn_of({.running_ns = 120 * kMsInNs}));
  turn(1240, turn_of({.running_ns = 113 * kMsInNs}));
  const std::shared_ptr<ServerPoll> poll = poll_at(1241);
  poll->slow_commands = {{.id = 2, .duration_us = 100 * kMs, .name = "SORT"},
                         {.id = 1, .duration_us = 111 * kMs, .name = "KEYS"}};
  const std::vector<StallRecord> stalls = stalls_after(poll);
  ASSERT_EQ(stalls.size(), 2);
  EXPECT_EQ(stalls[0].command, "KEYS");
  EXPECT_EQ(stalls[1].command, "SORT");
}

TEST_F(StallTrackerTest, ASlowCommandWaitsForItsOwnStall) {
  loop_->has_io_threads = true;
  turn(1100, turn_of({.running_ns = 100 * kMsInNs}));
  turn(1300, turn_of({.running_ns = 61 * kMsInNs}));
  EXPECT_EQ(stalls_after(poll_at(1301, "", {{0, 1, 60 * kMs, "KEYS"}})).at(0).cause, kBusy);
  EXPECT_EQ(stalls_after(poll_at(1500, "", {{0, 1, 60 * kMs, "KEYS"}})).at(0).command, "KEYS");
}

TEST_F(StallTrackerTest, WithoutAConnectionAStallNeedsNoPoll) {
  turn(1100, turn_of({.stopped_ns = 100 * kMsInNs}));
  EXPECT_TRUE(tracker_.take(at(1101), true).empty());
  EXPECT_EQ(tracker_.take(at(1101), false).size(), 1);
}

TEST_F(StallTrackerTest, AnIoThreadsStallIsKeptUnlessTheCommandThreadSharesIt) {
  StallEvent on_io_thread = turn_of({.stopped_ns = 100 * kMsInNs});
  turn(1100, on_io_thread);
  on_io_thread.on_command_thread = false;
  on_io_thread.thread_name = "io_thd_1";
  turn(1101, on_io_thread);
  turn(1300, on_io_thread);
  const auto stalls = stalls_after(poll_at(1301));
  ASSERT_EQ(stalls.size(), 2);
  EXPECT_EQ(stalls[0].io_thread, "");
  EXPECT_EQ(stalls[1].io_thread, "io_thd_1");
}

TEST_F(StallTrackerTest, AnIoThreadIsNotBlamedOnWhatTheCommandThreadDid) {
  tracker_.polled(poll_at(1000, "expire_cycle_cpu_milliseconds:0"), at(1000));
  StallEvent handshakes = turn_of({.running_ns = 100 * kMsInNs});
  handshakes.on_command_thread = false;
  turn(1100, handshakes);
  const auto after =
      poll_at(1900, "expire_cycle_cpu_milliseconds:200 cmdstat_keys:calls=1,usec=90000");
  const StallRecord stall = stalls_after(after).at(0);
  EXPECT_EQ(stall.cause, kBusy);
  EXPECT_EQ(stall.command, "");
}

TEST_F(StallTrackerTest, AWorkerOffTheCpuIsAStallOnlyIfSomebodyWaited) {
  const auto absent = [&](int64_t ended_ms, bool in_call) {
    StallEvent event = turn_of({.cpu_wait_ns = 100 * kMsInNs});
    event.on_command_thread = false;
    event.on_worker = true;
    event.in_call = in_call;
    event.thread_name = "io_thd_1";
    tracker_.observe({0, ended_ms * kMsInNs, event});
  };
  loop_->has_io_threads = true;
  absent(1100, false);
  EXPECT_TRUE(stalls_after(poll_at(1300)).empty());
  absent(1500, true);
  EXPECT_EQ(stalls_after(poll_at(1700)).size(), 1);
  exchange(1800, 1900);
  EXPECT_TRUE(stalls_after(poll_at(1901)).empty());
  absent(1900, false);
  const auto stalls = stalls_after(poll_at(2100));
  ASSERT_EQ(stalls.size(), 1);
  EXPECT_EQ(stalls[0].cause, kCpuWait);
}

TEST_F(StallTrackerTest, APauseEndsWithItsWritersThoughOneGoesOnToWaitForData) {
  const std::string paused = "cmdstat_client|pause:calls=1 rdb_changes_since_last_save:";
  exchange(1025, 1025, 5);
  EXPECT_TRUE(stalls_after(poll_at(1100, paused + "0")).empty());
  exchange(1475, 1475, 5);
  exchange(1525, 1525, 1);
  EXPECT_EQ(stalls_after(poll_at(2100, paused + "4")).at(0).duration_seconds, 0.5);
}

TEST_F(StallTrackerTest, AClientThatAPollIsFirstToSeeWaitForDataIsNotPaused) {
  const std::string waiting = "cmdstat_client|pause:calls=1 cmdstat_blpop:calls=1";
  // This poll follows a heartbeat at once, and takes longer than the gap between them.
  exchange(976, 980, 1);
  const auto first = poll_at(980, waiting);
  first->asked_us = 976 * kMs;
  EXPECT_TRUE(stalls_after(first).empty());
  EXPECT_TRUE(stalls_after(poll_at(1980, waiting)).empty());
  exchange(2500, 2500, 0);
  EXPECT_TRUE(stalls_after(poll_at(2980, waiting)).empty());
}

TEST_F(StallTrackerTest, APauseThatAPollIsFirstToSeeIsRecorded) {
  const std::string paused = "cmdstat_client|pause:calls=1 rdb_changes_since_last_save:";
  exchange(976, 985, 1);
  const auto first = poll_at(985, paused + "0");
  first->asked_us = 976 * kMs;
  EXPECT_TRUE(stalls_after(first).empty());
  EXPECT_TRUE(stalls_after(poll_at(1980, paused + "0")).empty());
  exchange(2470, 2470, 1);
  exchange(2490, 2490, 0);
  EXPECT_EQ(stalls_after(poll_at(2980, paused + "1")).at(0).duration_seconds, 1.5);
}

TEST_F(StallTrackerTest, APauseThatOnlyValkeysInfoShowsIsRecorded) {
  const auto answer = [&](int64_t ms, std::string_view info) {
    tracker_.exchanged({ms * kMs, ms * kMs}, Info::parse(info), at(ms));
  };
  answer(1025, "blocked_clients:2\npaused_actions:write");
  answer(1300, "blocked_clients:2\npaused_actions:write");
  answer(1325, "blocked_clients:1\npaused_actions:none");
  EXPECT_EQ(stalls_after(poll_at(1900, "paused_actions:none")).at(0).cause, kPaused);
}

TEST_F(StallTrackerTest, WithoutProbesSteadyBackgroundWorkIsNotBlamed) {
  loop_.reset();
  tracker_.polled(poll_at(1000, "expire_cycle_cpu_milliseconds:0 evicted_keys:0"), at(1000));
  tracker_.polled(poll_at(1500, "expire_cycle_cpu_milliseconds:125 evicted_keys:50000"), at(1500));
  exchange(2100, 2200);
  const auto after = poll_at(2200, "expire_cycle_cpu_milliseconds:275 evicted_keys:110000");
  EXPECT_EQ(stalls_after(after).at(0).cause, kUnknown);
}

TEST_F(StallTrackerTest, WithoutProbesTheServersCountersNameAForkAndAnEviction) {
  loop_.reset();
  tracker_.polled(poll_at(1000, "total_forks:0 evicted_keys:0"), at(1000));
  const auto forked = poll_at(2000, "total_forks:1 latest_fork_usec:90000 evicted_keys:0");
  EXPECT_EQ(stalls_after(forked).at(0).evidence, "fork took 90 ms");
  exchange(2100, 2200);
  EXPECT_EQ(stalls_after(poll_at(2200, "total_forks:1 evicted_keys:20000")).at(0).cause, kEviction);
}

TEST(StallHistory, ShortStallsNeverPushALongOneOut) {
  const auto stacks = std::make_shared<std::vector<StallStack>>(1);
  std::vector<StallRecord> stalls;
  keep_stall(stalls, {.duration_seconds = 2, .stacks = stacks}, 200);
  for (int i = 1; i <= 1000; ++i) {
    keep_stall(stalls, {.started_unix_ms = i, .duration_seconds = 0.011, .stacks = stacks}, 200);
  }
  ASSERT_EQ(stalls.size(), 200);
  EXPECT_TRUE(stalls[0].duration_seconds == 2 && stalls[0].stacks);
  EXPECT_EQ(stalls[1].started_unix_ms, 802);
  EXPECT_TRUE(stalls.back().stacks);
  EXPECT_EQ(stacks.use_count(), 1 + 100);
}

TEST(StallHistory, APatternTakesRegularIntervalsOrASaveEachTime) {
  const auto pattern = [](const std::vector<int64_t>& seconds,
                          const std::vector<int64_t>& saves_ms) {
    std::vector<StallRecord> stalls;
    for (const int64_t second : seconds) {
      stalls.push_back({second * 1000 - 700, 0.05, kCpuWait});
      stalls.push_back({second * 1000, 0.05, kFork});
    }
    const StallRecord last = stalls.back();
    stalls.pop_back();
    return pattern_of(last, stalls, saves_ms);
  };
  EXPECT_EQ(pattern({100, 160, 221, 280}, {}), "every 60 s");
  EXPECT_EQ(pattern({100, 160, 220}, {}), "");
  EXPECT_EQ(pattern({100, 130, 221, 280}, {}), "");
  EXPECT_EQ(pattern({100, 160, 220}, {100'001, 160'001, 220'001}), "every 60 s, with each save");
  EXPECT_EQ(pattern({100, 130, 220}, {100'001, 130'001, 220'001}), "with each save");
  EXPECT_EQ(pattern({100, 130, 220}, {100'001, 130'001, 190'000, 220'001}), "");
}

TEST(SaveBoard, NamesOnlyAnotherServersSaveThatOverlaps) {
  SaveBoard board;
  board.note("b", {1000, SaveKind::kSync, SaveOutcome::kRunning}, 1900);
  board.note("b", {1000, SaveKind::kSync, SaveOutcome::kOk, "", true, 1}, 2100);
  EXPECT_EQ(board.coinciding("a", {1500, 0.1}), "a full sync from b");
  EXPECT_EQ(board.coinciding("b", {1500, 0.1}), "");
  EXPECT_EQ(board.coinciding("a", {2200, 0.1}), "");
}

}  // namespace
}  // namespace cowbell::agent::stall_test
