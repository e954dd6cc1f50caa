#include "agent/model/miss_curve.h"

#include <fmt/core.h>

#include <algorithm>

namespace cowbell::agent {

std::optional<MissCurve> MissCurve::of(const Info& info) {
  const Info ratios = Info::parse_pairs(info.text("forecast_miss_ratio"));
  const double limit = std::clamp(info.number("maxmemory").value_or(0), 0.0, 0x1p60);
  MissCurve curve{.adaptive_miss_ratio = info.number("forecast_adaptive_miss_ratio"),
                  .reads = info.integer("forecast_reads").value_or(0)};
  double scale = 0.5;
  for (Point& point : curve.points) {
    const std::optional<double> ratio = ratios.number(fmt::format("{}", scale));
    if (!ratio) return std::nullopt;
    point = {scale, static_cast<int64_t>(limit * scale), *ratio};
    scale *= 2;
  }
  return curve;
}

bool MissCurve::favours_adaptive() const {
  constexpr int64_t kFewestReads = 20'000;
  if (!adaptive_miss_ratio || reads < kFewestReads) return false;
  const double saved = present().miss_ratio - *adaptive_miss_ratio;
  return saved >= 0.005 && saved >= present().miss_ratio / 20;
}

}  // namespace cowbell::agent
