#include "agent/tuner/one_shot.h"
#include "common/random.h"
#include "tests/unit/tuner/world.h"

namespace cowbell::agent {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Conduct : public TunerWorld {
 public:
  void hit_expiry_limit() { rates["expired_time_cap_reached_count"] = 5; }
  void make_hz_costly() {
    each_second = [this] { rates["used_cpu_user"] = config["hz"] == "10" ? 0.1 : 0.2; };
  }
  void need_madvise() {
    put(std::string(kThp) + "enabled", "[always] madvise never\n");
    now.status.thp_enabled = false;
    info["latest_fork_usec"] = "41000";
  }
  Result<bool> apply(const std::string& knob, bool persist = false, bool retry = false) {
    return tool.apply(*parse_knobs({knob}), persist, retry);
  }
  bool undo() {
    return *tool.undo(root + "/state", {}) && *tool.undo(root + kHostJournalFolder, {});
  }
  void forget_everything() {
    std::filesystem::remove(root + "/state/tuning.json");
    std::filesystem::remove_all(root + kHostJournalFolder);
  }

  std::string said;
  OneShot tool{root,
               *this,
               clock,
               [this] { return TuningReport::from_json_text(report.to_json_text()); },
               [this] { pass_second(); },
               [this](const std::string& line) { said += line + "\n"; }};
};

TEST_F(Conduct, AdviseChangesNothing) {
  hit_expiry_limit();
  need_madvise();
  start_agent(TuneMode::kAdvise, "hz,thp-enabled,collapse");
  pass_windows(20);
  ASSERT_TRUE(advice_on("hz"));
  EXPECT_EQ(advice_on("hz")->command, "redis-cli -h 127.0.0.1 -p 6379 CONFIG SET hz 50");
  EXPECT_THAT(writes, IsEmpty());
  EXPECT_TRUE(std::filesystem::is_empty(root + "/state"));
}

TEST_F(Conduct, ChangesOnlyWhatIsAllowedAndOneAtATime) {
  hit_expiry_limit();
  add_stalls(StallCause::kExpiry);
  add_stalls(StallCause::kEviction);
  start_agent(TuneMode::kApply, "hz,lazyfree-lazy-expire");
  pass_windows(5);
  EXPECT_THAT(history(), ElementsAre("lazyfree-lazy-expire trial"));
  pass_windows(20);
  EXPECT_THAT(history(), ElementsAre("lazyfree-lazy-expire kept", "hz kept"));
  EXPECT_THAT(writes, ElementsAre("lazyfree-lazy-expire=yes", "hz=50"));
  EXPECT_EQ(advice_on("lazyfree-lazy-eviction")->obstacle, "it is not in --tune-allow");
}

TEST_F(Conduct, AnOccasionalSpikeGivesNoAdvice) {
  start_agent(TuneMode::kApply, "hz");
  for (int window = 0; window < 60; ++window) {
    rates["expired_time_cap_reached_count"] = window % 3 == 0 ? 9 : 0;
    pass_windows(1);
    ASSERT_FALSE(advice_on("hz"));
  }
}

TEST_F(Conduct, AdviceDoesNotFlapAroundItsThreshold) {
  start_agent(TuneMode::kAdvise);
  Random random(1);
  int flips = 0;
  for (int window = 0; window < 100; ++window) {
    const bool stood = advice_on("hz") != nullptr;
    // Above the threshold of 0.5 about two windows in three, and never below it five in a row.
    rates["expired_time_cap_reached_count"] = window % 4 == 0 ? 1 : random.fraction();
    pass_windows(1);
    flips += stood != (advice_on("hz") != nullptr);
  }
  EXPECT_EQ(flips, 1);
  rates["expired_time_cap_reached_count"] = 0;
  pass_windows(5);
  EXPECT_FALSE(advice_on("hz"));
}

TEST_F(Conduct, NoiseNeitherRevertsNorRepeatsAChange) {
  hit_expiry_limit();
  Random random(2);
  each_second = [&] {
    const bool spike = clock.monotonic_ms() / 1000 % (4 * kWindowSeconds) == 1;
    rates["used_cpu_user"] = (spike ? 0.5 : 0.09) + 0.02 * random.fraction();
  };
  start_agent(TuneMode::kApply, "hz");
  pass_windows(100);
  EXPECT_THAT(writes, ElementsAre("hz=50"));
}

TEST_F(Conduct, RulesThatPullBothWaysDoNotOscillate) {
  rates["evicted_keys"] = 1000;
  rates["total_eviction_exceeded_time"] = 900;
  start_agent(TuneMode::kApply, "maxmemory-eviction-tenacity");
  pass_windows(10);
  add_stalls(StallCause::kEviction);
  pass_windows(30);
  EXPECT_THAT(writes, ElementsAre("maxmemory-eviction-tenacity=20"));
  EXPECT_THAT(advice_on("maxmemory-eviction-tenacity")->obstacle, HasSubstr("moved away"));
}

TEST_F(Conduct, HarmIsRevertedAndRememberedAcrossARestart) {
  hit_expiry_limit();
  make_hz_costly();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(20);
  start_agent(TuneMode::kApply, "hz");
  pass_windows(20);
  EXPECT_THAT(writes, ElementsAre("hz=50", "hz=10"));
  EXPECT_THAT(history(), ElementsAre("hz reverted"));
  EXPECT_THAT(advice_on("hz")->obstacle, HasSubstr("cpu_us_per_command 10 -> 20"));
}

TEST_F(Conduct, AFailedSaveRevertsWithinOneWindow) {
  hit_expiry_limit();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(3);
  ++now.totals.saves[0][size_t(SaveOutcome::kFailed)];
  pass_windows(1);
  EXPECT_THAT(writes, ElementsAre("hz=50", "hz=10"));
}

TEST_F(Conduct, AHarmfulValueLeavesAConfigFileThatWasRewrittenInItsTrial) {
  hit_expiry_limit();
  make_hz_costly();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(4);
  config_file = config;
  ASSERT_EQ(config_file["hz"], "50");
  pass_windows(5);
  EXPECT_EQ(config_file["hz"], "10");
}

TEST_F(Conduct, ALullIsNotHarm) {
  hit_expiry_limit();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(3);
  rates["total_commands_processed"] = 1000;
  rates["used_cpu_user"] = 0.03;
  pass_windows(10);
  EXPECT_THAT(history(), ElementsAre("hz kept"));
}

TEST_F(Conduct, StandsBackDuringATrialEvenFromHarm) {
  hit_expiry_limit();
  make_hz_costly();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(4);
  config["hz"] = "25";
  pass_windows(30);
  EXPECT_TRUE(undo());
  EXPECT_THAT(writes, ElementsAre("hz=50"));
  EXPECT_THAT(history(), ElementsAre("hz stood_back"));
}

TEST_F(Conduct, StandsBackFromAKeptValueThatWasPutBackByHand) {
  hit_expiry_limit();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(10);
  config["hz"] = "10";
  pass_windows(30);
  EXPECT_THAT(writes, ElementsAre("hz=50"));
  EXPECT_THAT(advice_on("hz")->obstacle, HasSubstr("someone else set it to 10"));
}

TEST_F(Conduct, StandsBackFromAValueThatItNeverTouched) {
  start_agent(TuneMode::kApply, "hz");
  config["hz"] = "15";
  hit_expiry_limit();
  pass_windows(20);
  EXPECT_THAT(writes, IsEmpty());
}

TEST_F(Conduct, AValueLostInARestartIsSetAgain) {
  hit_expiry_limit();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(10);
  config["hz"] = "10";
  info["run_id"] = "second-run";
  pass_windows(20);
  EXPECT_THAT(history(), ElementsAre("hz lapsed", "hz kept"));
}

TEST_F(Conduct, StandsBackFromAValueThatOutlastedARestartAndWasThenPutBack) {
  hit_expiry_limit();
  start_agent(TuneMode::kApply, "hz");
  pass_windows(20);
  info["run_id"] = "second-run";
  pass_windows(5);
  config["hz"] = "10";
  pass_windows(20);
  EXPECT_THAT(writes, ElementsAre("hz=50"));
}

TEST_F(Conduct, AStopDuringATrialPutsTheValueBack) {
  hit_expiry_limit();
  start_agent(TuneMode::kApply, "hz");
  while (writes.empty()) pass_second();
  EXPECT_TRUE(controller->stop());
  EXPECT_THAT(writes, ElementsAre("hz=50", "hz=10"));
  EXPECT_THAT(history(), ElementsAre("hz interrupted"));
}

TEST_F(Conduct, ApplyPutsTheValueBackWhenItIsInterrupted) {
  need_madvise();
  start_agent(TuneMode::kAdvise);
  pass_windows(5);
  tool.is_interrupted = [this] { return !writes.empty(); };
  EXPECT_EQ(apply("thp-enabled"), false);
  EXPECT_THAT(writes, ElementsAre("thp-enabled=madvise", "thp-enabled=always"));
}

TEST_F(Conduct, ApplyWritesOnlyValuesThatARuleGives) {
  need_madvise();
  start_agent(TuneMode::kAdvise);
  pass_windows(5);
  for (Advice& advice : report.advice) advice.proposal.to = "always";
  EXPECT_EQ(apply("thp-enabled"), false);
  EXPECT_THAT(said, HasSubstr("no rule gives"));
}

TEST_F(Conduct, UndoUnwindsEveryStepAndTheAgentLeavesItSo) {
  info["expired_stale_perc"] = "30";
  rates["expired_keys"] = 1000;
  start_agent(TuneMode::kApply, "active-expire-effort");
  pass_windows(30);
  ASSERT_EQ(config["active-expire-effort"], "7");
  EXPECT_TRUE(undo());
  pass_windows(30);
  EXPECT_EQ(config["active-expire-effort"], "1");
  EXPECT_THAT(history(), testing::Each("active-expire-effort undone"));
}

TEST_F(Conduct, AKillAtAnyStepOfATrialIsRecoveredByTheAgentOrByUndo) {
  hit_expiry_limit();
  make_hz_costly();
  for (const bool by_undo : {false, true}) {
    int kills = 0;
    for (bool killed = true; killed; kills += killed) {
      SCOPED_TRACE(testing::Message() << "step " << kills << (by_undo ? ", undo" : ", agent"));
      forget_everything();
      start_agent(TuneMode::kApply, "hz");
      steps_to_live = kills;
      try {
        pass_windows(10);
        killed = false;
      } catch (const Killed&) {
        EXPECT_TRUE(config["hz"] == "10" || !history().empty()) << "acted before recording";
      }
      steps_to_live = -1;
      if (by_undo) {
        EXPECT_TRUE(undo());
      } else {
        start_agent(TuneMode::kApply, "hz");
      }
      ASSERT_EQ(config["hz"], "10");
      EXPECT_THAT(history(),
                  testing::Each(testing::AnyOf("hz interrupted", "hz reverted", "hz undone")));
    }
    EXPECT_EQ(kills, 7);  // A read, and each side of a write, to apply and again to revert.
  }
}

TEST_F(Conduct, AKillAtAnyStepOfApplyOrUndoIsRecoveredByUndo) {
  need_madvise();
  start_agent(TuneMode::kAdvise);
  int kills = 0;
  for (bool killed = true; killed; kills += killed) {
    SCOPED_TRACE(kills);
    forget_everything();
    pass_windows(1);
    steps_to_live = kills;
    try {
      EXPECT_EQ(apply("thp-enabled", /*persist=*/true), true);
      undo();
      killed = false;
    } catch (const Killed&) {
      steps_to_live = -1;
      EXPECT_TRUE(undo());
    }
    ASSERT_EQ(host_value("thp-enabled"), "always");
    EXPECT_FALSE(read_file(root + "/etc/tmpfiles.d/cowbell-tune-thp-enabled.conf"));
  }
  EXPECT_EQ(kills, 8);
}

TEST_F(Conduct, AWriteWithoutAReplyIsPutBack) {
  hit_expiry_limit();
  times_out = true;
  start_agent(TuneMode::kApply, "hz");
  pass_windows(3);
  times_out = false;
  pass_windows(10);
  EXPECT_THAT(writes, ElementsAre("hz=50", "hz=10"));
  EXPECT_THAT(history(), ElementsAre("hz interrupted"));
}

TEST_F(Conduct, ARefusalBecomesAdviceWithTheReason) {
  hit_expiry_limit();
  refuses_writes = true;
  start_agent(TuneMode::kApply, "hz");
  pass_windows(10);
  clock.advance_seconds(7200);
  pass_windows(10);
  EXPECT_EQ(advice_on("hz")->obstacle, "NOPERM");
  EXPECT_THAT(history(), ElementsAre("hz refused"));
  hides_config = true;
  start_agent(TuneMode::kApply, "lazyfree-lazy-expire");
  add_stalls(StallCause::kExpiry);
  pass_windows(5);
  EXPECT_THAT(advice_on("lazyfree-lazy-expire")->obstacle, HasSubstr("refuses CONFIG"));
}

TEST_F(Conduct, NothingChangesWithoutAUsableJournal) {
  hit_expiry_limit();
  put("/state/tuning.json", R"({"version": 1, "chan)");
  start_agent(TuneMode::kApply, "hz");
  pass_windows(10);
  EXPECT_THAT(advice_on("hz")->obstacle, HasSubstr("cannot use"));
  EXPECT_EQ(read_file(root + "/state/tuning.json"), R"({"version": 1, "chan)");

  forget_everything();
  put("/state/tuning.json.new/in-the-way", "");
  pass_windows(10);
  EXPECT_THAT(writes, IsEmpty());
}

TEST_F(Conduct, ApplyPersistsAndUndoRestoresARatio) {
  saves.push_back({.started_unix_ms = clock.unix_ms(), .duration_seconds = 10});
  add_stalls(StallCause::kDisk);
  start_agent(TuneMode::kAdvise);
  EXPECT_EQ(apply("dirty-background"), true);
  EXPECT_EQ(host_value("dirty-background"), "67108864");
  const std::string file = root + "/etc/sysctl.d/zz-cowbell-dirty-background.conf";
  EXPECT_FALSE(read_file(file));
  EXPECT_EQ(apply("dirty-background", /*persist=*/true), true);
  EXPECT_THAT(*read_file(file), testing::EndsWith("\nvm.dirty_background_bytes = 67108864\n"));
  EXPECT_TRUE(undo());
  EXPECT_EQ(host_value("dirty-background"), "10%");
  EXPECT_FALSE(read_file(file));
}

TEST_F(Conduct, ApplyRevertsOnHarmAndPersistsNothing) {
  need_madvise();
  each_second = [this] {
    if (host_value("thp-enabled") == "madvise") now.totals.stall_seconds[0] += 0.1;
  };
  start_agent(TuneMode::kAdvise);
  EXPECT_EQ(apply("thp-enabled", /*persist=*/true), false);
  EXPECT_THAT(said, HasSubstr("reverted: redis://127.0.0.1:6379: stalled_share 0 -> 0.1"));
  EXPECT_TRUE(std::filesystem::is_empty(root + "/etc"));
  pass_windows(4);
  EXPECT_EQ(apply("thp-enabled"), false);
  EXPECT_THAT(writes, ElementsAre("thp-enabled=madvise", "thp-enabled=always"));
  each_second = nullptr;
  EXPECT_EQ(apply("thp-enabled", false, /*retry=*/true), true);
}

TEST_F(Conduct, ApplyPutsBackWhatItCannotCheck) {
  need_madvise();
  start_agent(TuneMode::kAdvise);
  pass_windows(3);
  tool.pause = [this] { clock.advance_seconds(1); };
  EXPECT_EQ(apply("thp-enabled"), false);
  EXPECT_EQ(host_value("thp-enabled"), "always");
  EXPECT_THAT(history(kHostJournalFolder), ElementsAre("thp-enabled interrupted"));
}

TEST_F(Conduct, ApplyTakesNoStrangeValueAndNoOtherHostsAdvice) {
  need_madvise();
  start_agent(TuneMode::kAdvise);
  pass_windows(3);
  report.advice.front().proposal.to = "sometimes";
  EXPECT_EQ(apply("thp-enabled"), false);
  report.boot_id = "elsewhere";
  EXPECT_EQ(apply("thp-enabled"), false);
  EXPECT_THAT(said, HasSubstr("no rule gives"));
  EXPECT_THAT(said, HasSubstr("another host"));
  EXPECT_EQ(host_value("thp-enabled"), "always");
}

TEST(Knobs, NamesAreForgivingButDataLossIsNeverAllowed) {
  EXPECT_EQ(parse_knobs({" Collapse, THP_enabled,", "collapse"})->size(), 2U);
  EXPECT_THAT(parse_knobs({"appendfsync"}).error().message, HasSubstr("only ever advised"));
  EXPECT_THAT(parse_knobs({"colapse"}).error().message, HasSubstr("the knobs are collapse, "));
}

}  // namespace
}  // namespace cowbell::agent
