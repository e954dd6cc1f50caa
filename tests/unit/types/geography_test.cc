#include "server/store/types/geography.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "common/random.h"

namespace cowbell::geo {
namespace {

// Around the date line and the map's edges too, and from meters to the whole earth.
TEST(Geography, AnAreasCoverHoldsEachPointInsideItOnce) {
  Random random(7);
  const auto within = [&](double most) {
    return (double(random.below(20'001)) / 10'000 - 1) * most;
  };
  const auto on_map = [](double longitude, double latitude) {
    return Point{std::remainder(longitude, 360), std::clamp(latitude, -85.05112878, 85.05112878)};
  };
  int inside = 0;
  for (int round = 0; round < 2000; ++round) {
    const double meters = std::pow(10, 4 + within(3.5));
    const bool is_box = round % 2 == 0;
    const Area area{on_map(round % 3 == 0 ? 180 + within(0.001) : within(180), within(95)), is_box,
                    meters, is_box ? meters * std::pow(4, within(1)) : meters};
    const std::vector<ScoreRun> cover = area.cover();
    ASSERT_LE(cover.size(), 25);
    for (int sample = 0; sample < 50; ++sample) {
      const double degrees = meters / 100'000;
      const double score = to_score(on_map(area.center.longitude + within(degrees * (sample % 12)),
                                           area.center.latitude + within(degrees * 2)));
      if (!area.distance_to(from_score(score))) continue;
      ++inside;
      const auto holds = [&](const ScoreRun& run) { return run.least <= score && score < run.end; };
      ASSERT_EQ(std::count_if(cover.begin(), cover.end(), holds), 1) << round;
    }
  }
  EXPECT_GT(inside, 10'000);
}

}  // namespace
}  // namespace cowbell::geo
