#pragma once

// Places as the scores of a sorted set. The map is a grid of 2^26 cells a side, and a score weaves
// the bits of a cell's column and row together, so each square of a coarser grid is one run of
// scores.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cowbell::geo {

struct Point {
  double longitude;
  double latitude;

  bool is_on_map() const;
};

// Requires a point on the map.
double to_score(Point point);
// The middle of the cell.
Point from_score(double score);
// The standard text form, whose grid reaches the poles.
std::string to_geohash(Point point);
double meters_between(Point from, Point to);

// Scores from `least` up to, but without, `end`.
struct ScoreRun {
  double least;
  double end;
};

// A circle or a box around a point, in meters.
struct Area {
  // From the center, for a point that is inside.
  std::optional<double> distance_to(Point point) const;
  // A few runs that hold every point inside, and do not overlap.
  std::vector<ScoreRun> cover() const;

  Point center{};
  bool is_box = false;
  double half_width = 0;  // For a circle both are the radius.
  double half_height = 0;
};

}  // namespace cowbell::geo
