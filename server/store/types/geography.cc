#include "server/store/types/geography.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace cowbell::geo {
namespace {

// The map ends where Web Mercator's does. Scores and distances must agree with Redis's to the bit.
constexpr double kMostLatitude = 85.05112878;
constexpr double kMostLongitude = 180;
constexpr double kEarthRadius = 6372797.560856;
constexpr double kRadiansPerDegree = std::numbers::pi / 180;
constexpr int kGridBits = 26;
constexpr int64_t kGridSide = int64_t{1} << kGridBits;

// A point on the far edge gets the line just past the grid.
int64_t line_of(double degrees, double most) {
  return static_cast<int64_t>(std::floor((degrees + most) / (2 * most) * kGridSide));
}

double middle_of(uint64_t line, double most) {
  const auto edge = [&](uint64_t at) { return double(at) / kGridSide * (2 * most) - most; };
  return std::clamp((edge(line) + edge(line + 1)) / 2, -most, most);
}

uint64_t weave(uint64_t column, uint64_t row) {
  uint64_t woven = 0;
  for (int bit = 0; bit <= kGridBits; ++bit)
    woven |= ((column >> bit & 1) << 1 | (row >> bit & 1)) << 2 * bit;
  return woven;
}

uint64_t even_bits(uint64_t woven) {
  woven &= 0x5555555555555555;
  woven = (woven | woven >> 1) & 0x3333333333333333;
  woven = (woven | woven >> 2) & 0x0f0f0f0f0f0f0f0f;
  woven = (woven | woven >> 4) & 0x00ff00ff00ff00ff;
  woven = (woven | woven >> 8) & 0x0000ffff0000ffff;
  return (woven | woven >> 16) & 0xffffffff;
}

double meters_north_or_south(Point from, Point to) {
  return kEarthRadius *
         std::abs(to.latitude * kRadiansPerDegree - from.latitude * kRadiansPerDegree);
}

// The lines of a grid `shift` bits coarser that a span of the finest grid's lines touches.
std::vector<int64_t> coarse_lines(int64_t first, int64_t last, int shift, bool wraps) {
  const int64_t side = kGridSide >> shift;
  std::vector<int64_t> lines;
  for (int64_t line = first >> shift; line <= last >> shift; ++line) {
    lines.push_back(wraps ? (line % side + side) % side : std::clamp<int64_t>(line, 0, side - 1));
    if (lines.back() == side - 1) lines.push_back(side);
  }
  std::sort(lines.begin(), lines.end());
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return lines;
}

}  // namespace

bool Point::is_on_map() const {
  return std::abs(longitude) <= kMostLongitude && std::abs(latitude) <= kMostLatitude;
}

double to_score(Point point) {
  return double(
      weave(line_of(point.longitude, kMostLongitude), line_of(point.latitude, kMostLatitude)));
}

Point from_score(double score) {
  // ZADD can give a member any score.
  const auto woven = static_cast<uint64_t>(std::clamp(score, 0.0, 0x1p63));
  return {middle_of(even_bits(woven >> 1), kMostLongitude),
          middle_of(even_bits(woven), kMostLatitude)};
}

std::string to_geohash(Point point) {
  const uint64_t woven = weave(line_of(point.longitude, 180), line_of(point.latitude, 90));
  std::string text;
  for (int shift = 2 * kGridBits - 5; shift >= 0; shift -= 5)
    text += "0123456789bcdefghjkmnpqrstuvwxyz"[woven >> shift & 31];
  return text + '0';
}

double meters_between(Point from, Point to) {
  const double east =
      std::sin((to.longitude * kRadiansPerDegree - from.longitude * kRadiansPerDegree) / 2);
  if (east == 0) return meters_north_or_south(from, to);
  const double from_latitude = from.latitude * kRadiansPerDegree;
  const double to_latitude = to.latitude * kRadiansPerDegree;
  const double north = std::sin((to_latitude - from_latitude) / 2);
  const double haversine =
      north * north + std::cos(from_latitude) * std::cos(to_latitude) * east * east;
  return 2 * kEarthRadius * std::asin(std::sqrt(std::min(haversine, 1.0)));
}

std::optional<double> Area::distance_to(Point point) const {
  if (is_box && (meters_north_or_south(point, center) > half_height ||
                 meters_between(point, {center.longitude, point.latitude}) > half_width)) {
    return std::nullopt;
  }
  const double distance = meters_between(center, point);
  return is_box || distance <= half_width ? std::optional(distance) : std::nullopt;
}

std::vector<ScoreRun> Area::cover() const {
  const double reach = half_height / kEarthRadius / kRadiansPerDegree;
  const double south = std::max(center.latitude - reach, -kMostLatitude);
  const double north = std::min(center.latitude + reach, kMostLatitude);
  // A distance spans the most longitude on the parallel nearest to a pole.
  const double narrowest = std::cos(std::max(-south, north) * kRadiansPerDegree);
  const double half_angle = std::min(half_width / kEarthRadius, std::numbers::pi) / 2;
  const double spread =
      2 * std::asin(std::min(std::sin(half_angle) / narrowest, 1.0)) / kRadiansPerDegree;

  // One more line on each side allows for rounding.
  const int64_t left = line_of(center.longitude - spread, kMostLongitude) - 1;
  const int64_t right = line_of(center.longitude + spread, kMostLongitude) + 1;
  const int64_t bottom = line_of(south, kMostLatitude) - 1;
  const int64_t top = line_of(north, kMostLatitude) + 1;
  int shift = 0;
  while (std::max(right - left, top - bottom) >> shift > 2) ++shift;

  std::vector<ScoreRun> runs;
  for (const int64_t column : coarse_lines(left, right, shift, true)) {
    for (const int64_t row : coarse_lines(bottom, top, shift, false)) {
      const uint64_t square = weave(column, row);
      runs.push_back({double(square << 2 * shift), double((square + 1) << 2 * shift)});
    }
  }
  return runs;
}

}  // namespace cowbell::geo
