#include "server/commands/support/geo_polygon.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace cowbell::geo {

Point Polygon::center() const {
  constexpr double kRadians = std::numbers::pi / 180;
  double x = 0;
  double y = 0;
  double z = 0;
  for (const Point corner : corners) {
    x += std::cos(corner.latitude * kRadians) * std::cos(corner.longitude * kRadians);
    y += std::cos(corner.latitude * kRadians) * std::sin(corner.longitude * kRadians);
    z += std::sin(corner.latitude * kRadians);
  }
  return {std::atan2(y, x) / kRadians, std::atan2(z, std::hypot(x, y)) / kRadians};
}

Area Polygon::bounds() const {
  const auto [west, east] = std::ranges::minmax(corners, {}, &Point::longitude);
  const auto [south, north] = std::ranges::minmax(corners, {}, &Point::latitude);
  const double meters_per_degree = meters_between({0, 0}, {0, 1});
  return {{(west.longitude + east.longitude) / 2, (south.latitude + north.latitude) / 2},
          true,
          (east.longitude - west.longitude) / 2 * meters_per_degree,
          (north.latitude - south.latitude) / 2 * meters_per_degree};
}

// A line from a point inside to the east crosses an odd number of sides.
bool Polygon::contains(Point point) const {
  bool inside = false;
  Point from = corners.back();
  for (const Point to : corners) {
    if ((from.latitude > point.latitude) != (to.latitude > point.latitude)) {
      const double along = (point.latitude - to.latitude) / (from.latitude - to.latitude);
      inside ^= point.longitude < to.longitude + along * (from.longitude - to.longitude);
    }
    from = to;
  }
  return inside;
}

}  // namespace cowbell::geo
