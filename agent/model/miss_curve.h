#pragma once

#include <array>
#include <optional>

#include "agent/sources/info.h"

namespace cowbell::agent {

// The share of reads that a Cowbell server expects to miss at other sizes.
struct MissCurve {
  struct Point {
    double scale = 1;  // Of maxmemory.
    int64_t bytes = 0;
    double miss_ratio = 0;
  };

  // Empty for other servers, and until it has seen enough reads.
  static std::optional<MissCurve> of(const Info& info);

  const Point& half() const { return points[0]; }
  const Point& present() const { return points[1]; }
  const Point& twice() const { return points[2]; }
  const Point& largest() const { return points[3]; }
  // Whether the adaptive policy would miss clearly less than the present one.
  bool favours_adaptive() const;

  std::array<Point, 4> points;
  std::optional<double> adaptive_miss_ratio;
  int64_t reads = 0;
};

}  // namespace cowbell::agent
