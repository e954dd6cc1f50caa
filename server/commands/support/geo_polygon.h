#pragma once

#include <vector>

#include "server/store/types/geography.h"

namespace cowbell::geo {

// Its sides are straight on a map of longitude and latitude, as in Valkey.
struct Polygon {
  // Where distances are measured from: the mean of the corners, on the sphere.
  Point center() const;
  // A box that holds it all, for Area::cover().
  Area bounds() const;
  bool contains(Point point) const;

  std::vector<Point> corners;
};

}  // namespace cowbell::geo
