#include <fmt/core.h>
#include <gtest/gtest.h>

#include "agent/model/eviction_findings.h"
#include "agent/model/record_json.h"
#include "agent/model/storm_tracker.h"

namespace cowbell::agent {
namespace {

// A full Redis of 100,000 keys of 1,000 bytes, polled each second.
class StormTest : public testing::Test {
 protected:
  StormTest() { pass(0); }

  // A second in which `written` new keys push as many out.
  void pass(int64_t written, const StormSamples& samples = {}) {
    figures["evicted_keys"] += written;
    figures["total_net_input_bytes"] += written * 1000;
    ++figures["uptime_in_seconds"];
    std::string text = fmt::format("run_id:{}\nmaxmemory_policy:{}\ndb0:keys={},expires={}\n",
                                   run_id, policy, keys, keys_with_ttl);
    for (const auto& [field, value] : figures) text += fmt::format("{}:{}\n", field, value);
    const int64_t now_ms = figures["uptime_in_seconds"] * 1000;
    const auto poll = std::make_shared<ServerPoll>(
        ServerPoll{.monotonic_us = now_ms * 1000, .unix_ms = now_ms, .info = Info::parse(text)});
    if (auto ended = tracker.polled(poll, samples)) storms.push_back(*ended);
  }
  void pass_many(int seconds, int64_t written) {
    while (seconds-- > 0) pass(written);
  }
  // A second in which keys go without new ones taking their place.
  void lose(int64_t lost, const StormSamples& samples = {}) {
    keys -= lost;
    figures["evicted_keys"] += lost;
    pass(0, samples);
  }
  const StormRecord& only_storm() {
    pass_many(4, 0);
    EXPECT_EQ(storms.size(), 1U);
    return storms.at(0);
  }

  std::string run_id = "a";
  std::string policy = "allkeys-lru";
  int64_t keys = 100'000;
  int64_t keys_with_ttl = 100'000;
  std::map<std::string, int64_t> figures{{"maxmemory", 100'000'000},
                                         {"used_memory", 100'000'000},
                                         {"used_memory_dataset", 100'000'000},
                                         {"total_net_output_bytes", 0},
                                         {"keyspace_hits", 0},
                                         {"keyspace_misses", 0}};
  StormTracker tracker{"redis://cache", 1};
  std::vector<StormRecord> storms;
};

TEST_F(StormTest, ARateThatLastsBecomesTheUsualOne) {
  pass_many(2000, 500);
  ASSERT_EQ(storms.size(), 1U);
  EXPECT_EQ(storms[0].duration_seconds, 600);
  EXPECT_FALSE(tracker.ongoing());
  pass_many(5, 1200);
  EXPECT_FALSE(tracker.ongoing());
  pass_many(5, 5000);
  EXPECT_EQ(tracker.ongoing().value().evicted_keys, 25'000);
}

TEST_F(StormTest, AServerThatWasEvictingBeforeTheAgentCameHasNoStorm) {
  tracker.server_lost();
  figures["uptime_in_seconds"] = 1000;
  figures["evicted_keys"] = 400'000;
  pass_many(100, 500);
  EXPECT_TRUE(storms.empty() && !tracker.ongoing());
}

TEST_F(StormTest, AFewEvictionsAreNoStorm) {
  pass(900);
  pass_many(10, 0);
  EXPECT_TRUE(storms.empty());
}

TEST_F(StormTest, AShortLullDoesNotSplitAStormAndHitRatiosAreKeptApart) {
  figures["keyspace_hits"] += 90;
  figures["keyspace_misses"] += 10;
  pass(0);
  pass(5000);
  pass(0);
  figures["keyspace_hits"] += 50;
  figures["keyspace_misses"] += 50;
  pass(5000);
  const StormRecord& storm = only_storm();
  EXPECT_EQ(storm.cause, StormCause::kWriteBurst);
  EXPECT_EQ(storm.evicted_keys, 10'000);
  EXPECT_EQ(storm.duration_seconds, 3);
  EXPECT_EQ(storm.hit_ratio_before, 0.9);
  EXPECT_EQ(storm.hit_ratio_during, 0.5);
}

TEST_F(StormTest, ACacheThatFillsAtItsUsualPaceIsGrowthAndNoBurst) {
  for (int second = 0; second < 10; ++second) {
    keys += 1000;
    figures["total_net_input_bytes"] += 1'000'000;
    pass(0);
  }
  pass_many(5, 1000);
  EXPECT_EQ(only_storm().cause, StormCause::kGrowth);
}

TEST_F(StormTest, KeysThatWereLoadedAreNotCountedAsWritten) {
  run_id = "b";
  figures["loading"] = 1;
  keys = 40'000;
  pass(0);
  figures["loading"] = 0;
  keys = 100'000;
  pass_many(3, 5000);
  EXPECT_TRUE(only_storm().evidence.starts_with("10000 new keys")) << storms[0].evidence;
}

TEST_F(StormTest, ARestartOrAResetEndsAStormAndBeginsNone) {
  pass(5000);
  run_id = "b";
  figures["evicted_keys"] = 90'000;
  pass(0);
  figures["evicted_keys"] = 0;
  EXPECT_EQ(only_storm().evicted_keys, 5000);
}

TEST_F(StormTest, ALimitThatWasLoweredJustBeforeAPollIsStillBlamed) {
  figures["maxmemory"] = 60'000'000;
  pass(0);
  lose(40'000);
  EXPECT_EQ(only_storm().cause, StormCause::kLoweredLimit);
}

TEST_F(StormTest, BuffersThatCameAndWentBetweenPollsAreInferred) {
  figures["total_net_output_bytes"] += 30'000'000;
  lose(20'000);
  EXPECT_EQ(only_storm().cause, StormCause::kClientBuffers);
  EXPECT_EQ(storms[0].estimated.at(0), "cause");
}

TEST_F(StormTest, ValuesThatAllGrewAreNotOneHugeValue) {
  pass(0, {.keys = {{{"page:1", 0, 1000, 100'000}}}});
  figures["total_net_input_bytes"] += 100'000'000;
  lose(50'000, {.keys = {{{"page:1", 0, 2000, 50'000}}}});
  EXPECT_EQ(only_storm().cause, StormCause::kWriteBurst);
}

TEST_F(StormTest, ABurstWithTtlsUnderAVolatilePolicyIsABurst) {
  policy = "volatile-lru";
  keys_with_ttl = 20'000;
  pass_many(2, 0);
  pass(9000);
  EXPECT_EQ(only_storm().cause, StormCause::kWriteBurst);
}

TEST_F(StormTest, WhatNothingExplainsIsUnknown) {
  lose(20'000);
  EXPECT_EQ(only_storm().cause, StormCause::kUnknown);
}

TEST_F(StormTest, ANewWriterComesBeforeAUsualOneAndBytesDecideWhereTheyAreKnown) {
  ClientSighting usual{.id = 1, .address = "10.0.0.1:1", .name = "web", .command = "set"};
  ClientSighting reader{.id = 2, .address = "10.0.0.2:1", .command = "get"};
  ClientSighting newcomer{.id = 3, .address = "10.0.0.3:1", .name = "batch", .command = "hset"};
  pass(0, {.clients = {{usual, reader}}});
  pass(5000, {.clients = {{usual, reader, newcomer}}});
  pass(5000, {.clients = {{usual, reader}}});
  ASSERT_EQ(only_storm().clients.size(), 2U);
  EXPECT_EQ(storms[0].clients[0].name, "batch");
  EXPECT_FALSE(storms[0].clients[0].written_bytes);

  usual.sent_bytes = 1'000'000;
  pass(0, {.clients = {{usual}}});
  usual.sent_bytes = 5'900'000;
  newcomer.sent_bytes = 100'000;
  pass(5000, {.clients = {{usual, newcomer}}});
  EXPECT_EQ(tracker.ongoing()->clients.at(0).written_bytes, 4'900'000);
}

TEST_F(StormTest, ManyShortConnectionsOfOneHostAreOneClient) {
  FlowSamples flow;
  for (int port = 0; port < 5000; ++port) {
    flow.writes.push_back(
        {fmt::format("cart:{}", port), 1000, "set", fmt::format("10.0.0.7:{}", port)});
  }
  pass(5000, {.flow = flow});
  const StormRecord& storm = only_storm();
  EXPECT_EQ(storm.clients.at(0).address, "10.0.0.7:*");
  EXPECT_GT(storm.clients[0].written_bytes, 4'900'000);
  EXPECT_EQ(storm.grown_prefixes.at(0).bytes, 5'000'000);
  EXPECT_EQ(Json(Json(storm).get<StormRecord>()), Json(storm));
}

TEST(MissCurveTest, FavoursTheAdaptivePolicyOnlyOnClearEvidence) {
  const auto favours = [](double adaptive, int reads) {
    const Info info = Info::parse(fmt::format(
        "maxmemory:100\nforecast_miss_ratio:0.5=0.5,1=0.4,2=0.3,4=0.2\nforecast_reads:{}\n"
        "forecast_adaptive_miss_ratio:{}\n",
        reads, adaptive));
    return MissCurve::of(info).value().favours_adaptive();
  };
  EXPECT_TRUE(favours(0.3, 100'000));
  EXPECT_FALSE(favours(0.39, 100'000));
  EXPECT_FALSE(favours(0.3, 1000));
  EXPECT_FALSE(MissCurve::of(Info::parse("forecast_miss_ratio:1=x\n")));
}

TEST(MissCurveTest, AFlatCurveRulesOutMoreMemoryOnlyOnceTheCacheHasTurnedOver) {
  const auto verdict = [](int evicted) {
    const Info info = Info::parse(fmt::format(
        "maxmemory:100\nforecast_miss_ratio:0.5=0.5,1=0.4,2=0.4,4=0.4\nevicted_keys:{}\n"
        "db0:keys=1000,expires=0\n",
        evicted));
    const TargetState state{.poll = std::make_shared<ServerPoll>(ServerPoll{.info = info}),
                            .history = std::make_shared<std::vector<Activity>>()};
    std::vector<Finding> findings;
    examine_eviction(state, 0, findings);
    return findings.at(0).evidence;
  };
  EXPECT_TRUE(verdict(0).starts_with("More memory will not help"));
  EXPECT_TRUE(verdict(500).ends_with("that may change."));
  EXPECT_TRUE(verdict(5000).starts_with("More memory will not help"));
}

}  // namespace
}  // namespace cowbell::agent
