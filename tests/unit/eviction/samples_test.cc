#include <gtest/gtest.h>

#include <map>

#include "common/key_prefix.h"
#include "common/random.h"
#include "server/features/keystats/place_index.h"
#include "server/features/keystats/sample_log.h"

namespace cowbell {
namespace {

TEST(SampleLogTest, KeepsFewSamplesThatAddUpAndLosesNothingHeavy) {
  Random random(1);
  SampleLog log(random, 1);
  for (int at = 0; at < 20'000; ++at) {
    log.add({10, 0, at % 4 == 0 ? "quarter" : "rest"});
    if (at == 100) log.add({100'000, 0, "huge"});
  }
  log.close_period(1);
  std::map<std::string, uint64_t> weights;
  size_t samples = 0;
  log.visit_after(0, [&](const KeySample& sample) {
    weights[sample.key] += sample.weight;
    ++samples;
  });
  EXPECT_LE(samples, SampleLog::kMostPerPeriod);
  EXPECT_EQ(weights["huge"], 100'000U);
  EXPECT_EQ(weights["quarter"] + weights["rest"], 200'000U);
  EXPECT_NEAR(double(weights["quarter"]), 50'000, 25'000);
}

TEST(SampleLogTest, KeepsOnlyTheLatestPeriods) {
  Random random(1);
  SampleLog log(random, 1);
  for (uint64_t period = 1; period <= 100; ++period) {
    log.add({period});
    log.close_period(period);
  }
  const auto count_after = [&](uint64_t period) {
    size_t samples = 0;
    log.visit_after(period, [&](const KeySample&) { ++samples; });
    return samples;
  };
  EXPECT_EQ(count_after(0), SampleLog::kMostPeriods);
  EXPECT_EQ(count_after(98), 2U);
}

TEST(PlaceIndexTest, AgreesWithAMap) {
  Random random(2);
  PlaceIndex index;
  std::map<uint64_t, uint32_t> truth;
  for (uint32_t step = 0; step < 20'000; ++step) {
    const uint64_t hash = Random(random.below(300)).next();
    const auto known = truth.find(hash);
    ASSERT_EQ(index.find(hash), known == truth.end() ? std::nullopt : std::optional(known->second));
    if (known != truth.end() && step % 2 == 0) {
      index.erase(hash);
      truth.erase(known);
    } else {
      index.set(hash, truth[hash] = step);
    }
  }
}

TEST(KeyPrefixTest, FoldsWhatTellsOneKeyFromAnother) {
  for (const auto& [key, prefix] :
       std::map<std::string, std::string>{{"session:9f3a", "session:*"},
                                          {"user:alice", "user:*"},
                                          {"user:alice:cart", "user:*"},
                                          {"alice@example.com:cart", "*"},
                                          {"alice.smith", "*"},
                                          {"alice_smith1980", "*"},
                                          {"1234:cart:9", "*:cart:*"},
                                          {":1:views:abc", ":*:views:*"},
                                          {"order_1234", "order_*"},
                                          {"rate-limit-0f8e-11aa", "rate-limit-*"},
                                          {"/users/17", "/users/*"},
                                          {"aBcDeFgHiJ:x", "*"},
                                          {"203.0.113.9:hits", "*"},
                                          {"\x1b[2J:x", "*"},
                                          {"", "*"}}) {
    EXPECT_EQ(key_prefix(key, 1), prefix) << key;
  }
}

TEST(KeyPrefixTest, GoesDeeperOnRequestButNeverToTheLastPartOrAnId) {
  EXPECT_EQ(key_prefix("shop:cart:17", 2), "shop:cart:*");
  EXPECT_EQ(key_prefix("shop:17:cart:alice", 8), "shop:*:cart:*");
  EXPECT_EQ(key_prefix("user:a@b.org:cart", 8), "user:*");
  EXPECT_LE(key_prefix(std::string(1 << 20, ':') + "a:b", 8).size(), 100U);
}

}  // namespace
}  // namespace cowbell
