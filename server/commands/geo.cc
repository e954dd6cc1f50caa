// The geo commands.

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "server/commands/support/geo_polygon.h"
#include "server/commands/support/sorted_set_access.h"
#include "server/core/command.h"
#include "server/store/types/geography.h"

namespace cowbell {
namespace {

geo::Point to_point(const Call& call, size_t first) {
  const geo::Point point{to_double(call[first]), to_double(call[first + 1])};
  if (point.is_on_map()) return point;
  refuse(fmt::format("invalid longitude,latitude pair {:f},{:f}", point.longitude, point.latitude));
}

double meters_per_unit(const Call& call, size_t index) {
  if (call.is(index, "m")) return 1;
  if (call.is(index, "km")) return 1000;
  if (call.is(index, "ft")) return 0.3048;
  if (call.is(index, "mi")) return 1609.34;
  refuse("unsupported unit provided. please use M, KM, FT, MI");
}

void reply_point(Reply& reply, geo::Point point) {
  reply.array(2);
  reply.number(point.longitude);
  reply.number(point.latitude);
}

void reply_distance(Reply& reply, double distance) { reply.bulk(fmt::format("{:.4f}", distance)); }

void places_add(Call& call) {
  ScoreUpdate update;
  size_t first = 2;
  for (; call.is(first, "nx") || call.is(first, "xx") || call.is(first, "ch"); ++first) {
    update.only_new |= call.is(first, "nx");
    update.only_existing |= call.is(first, "xx");
    update.counts_changed |= call.is(first, "ch");
  }
  const size_t words = call.size() - first;
  if (words == 0 || words % 3 != 0 || (update.only_new && update.only_existing)) refuse_syntax();
  std::vector<ScoredMember> places;
  for (size_t i = first; i < call.size(); i += 3)
    places.push_back({call[i + 2], geo::to_score(to_point(call, i))});

  KeyCell cell = call.open(call[1], Type::kSortedSet);
  SortedSetEditor set(cell);
  for (const ScoredMember& place : places) update.apply(set, place.member, place.score);
  update.finish(call);
}

template <bool kAsGeohash>
void places_locate(Call& call) {
  const SortedSetView set = read_sorted_set(call, call[1]);
  Reply& reply = call.reply();
  reply.array(call.size() - 2);
  for (const std::string_view member : call.words().subspan(2)) {
    const std::optional<double> score = set.score(member);
    if (kAsGeohash) {
      score ? reply.bulk(geo::to_geohash(geo::from_score(*score))) : reply.null();
    } else {
      score ? reply_point(reply, geo::from_score(*score)) : reply.null_array();
    }
  }
}

void places_distance(Call& call) {
  if (call.size() > 5) refuse_syntax();
  const double unit = call.size() == 5 ? meters_per_unit(call, 4) : 1;
  const SortedSetView set = read_sorted_set(call, call[1]);
  const std::optional<double> from = set.score(call[2]);
  const std::optional<double> to = set.score(call[3]);
  if (!from || !to) return call.reply().null();
  reply_distance(call.reply(),
                 geo::meters_between(geo::from_score(*from), geo::from_score(*to)) / unit);
}

// Where a command takes its center and its shape from.
enum class SearchForm { kAroundPoint, kAroundMember, kByOptions, kByOptionsAndStoring };

class PlaceSearch {
 public:
  PlaceSearch(Call& call, SearchForm form)
      : call_(call),
        form_(form),
        set_(read_sorted_set(call, call[form == SearchForm::kByOptionsAndStoring ? 2 : 1])) {
    size_t next = 2;
    if (form == SearchForm::kAroundPoint) {
      area_.center = to_point(call, 2);
      next = read_radius(4);
    } else if (form == SearchForm::kAroundMember) {
      center_on_member(call[2]);
      next = set_.size() == 0 ? 5 : read_radius(3);
    } else if (form == SearchForm::kByOptionsAndStoring) {
      destination_ = call[1];
      next = 3;
    }
    while (next < call.size()) next = read_option(next);
    check_options();
  }

  void run() const {
    const std::vector<Found> found = find();
    destination_ ? store(found) : reply_with(found);
  }

 private:
  enum class Order { kNone, kNearestFirst, kFarthestFirst };
  struct Found {
    std::string member;
    double score;
    double distance;
  };

  bool by_options() const { return form_ >= SearchForm::kByOptions; }

  void center_on_member(std::string_view member) {
    from_member_ = true;
    if (set_.size() == 0) return;
    const std::optional<double> score = set_.score(member);
    if (!score) refuse("could not decode requested zset member");
    area_.center = geo::from_score(*score);
  }

  // These take the index of their first word, and return that of the word after their last.
  size_t read_radius(size_t at) {
    const double radius = to_double(call_[at], "need numeric radius");
    if (radius < 0) refuse("radius cannot be negative");
    unit_ = meters_per_unit(call_, at + 1);
    area_.half_width = area_.half_height = radius * unit_;
    by_radius_ = true;
    return at + 2;
  }

  size_t read_box(size_t at) {
    const double width = to_double(call_[at], "need numeric width");
    const double height = to_double(call_[at + 1], "need numeric height");
    if (width < 0 || height < 0) refuse("height or width cannot be negative");
    unit_ = meters_per_unit(call_, at + 2);
    area_ = {area_.center, true, width * unit_ / 2, height * unit_ / 2};
    return at + 3;
  }

  size_t read_polygon(size_t at) {
    const int64_t corners = to_integer(call_[at++], "invalid number of vertices");
    if (corners < 3 || size_t(corners) > (call_.size() - at) / 2)
      refuse("GEOSEARCH BYPOLYGON must have at least 3 vertices");
    polygon_.emplace();
    for (; std::ssize(polygon_->corners) < corners; at += 2)
      polygon_->corners.push_back(to_point(call_, at));
    area_ = polygon_->bounds();
    return at;
  }

  size_t read_area_option(size_t at) {
    if (polygon_) refuse_syntax();
    if (has(at, "bypolygon", 2) && !by_radius_ && !area_.is_box && !from_point_ && !from_member_)
      return read_polygon(at + 1);
    if (has(at, "byradius", 2) && !area_.is_box) return read_radius(at + 1);
    if (has(at, "bybox", 3) && !by_radius_) return read_box(at + 1);
    if (has(at, "frommember", 1) && !from_point_) {
      center_on_member(call_[at + 1]);
      return at + 2;
    }
    if (!has(at, "fromlonlat", 2) || from_member_) refuse_syntax();
    area_.center = to_point(call_, at + 1);
    from_point_ = true;
    return at + 3;
  }

  size_t read_option(size_t at) {
    if (has(at, "withdist")) {
      with_distance_ = true;
    } else if (has(at, "withhash")) {
      with_score_ = true;
    } else if (has(at, "withcoord")) {
      with_point_ = true;
    } else if (has(at, "any")) {
      takes_any_ = true;
    } else if (has(at, "asc") || has(at, "desc")) {
      order_ = has(at, "asc") ? Order::kNearestFirst : Order::kFarthestFirst;
    } else if (has(at, "count", 1)) {
      const int64_t count = to_integer(call_[++at]);
      if (count <= 0) refuse("COUNT must be > 0");
      most_ = count;
    } else if (form_ == SearchForm::kByOptionsAndStoring && has(at, "storedist")) {
      stores_distance_ = true;
    } else if (by_options()) {
      return read_area_option(at);
    } else if ((has(at, "store", 1) || has(at, "storedist", 1)) && !call_.name().ends_with("_ro")) {
      stores_distance_ = has(at, "storedist");
      destination_ = call_[++at];
    } else {
      refuse_syntax();
    }
    return at + 1;
  }

  bool has(size_t at, std::string_view option, size_t values = 0) const {
    return call_.is(at, option) && at + values < call_.size();
  }

  void check_options() const {
    if (destination_ && (with_distance_ || with_score_ || with_point_)) {
      refuse(fmt::format("{} is not compatible with WITHDIST, WITHHASH and WITHCOORD options",
                         by_options() ? "GEOSEARCHSTORE" : "STORE option in GEORADIUS"));
    }
    if (by_options() && !from_member_ && !from_point_ && !polygon_)
      refuse(
          fmt::format("exactly one of FROMMEMBER or FROMLONLAT can be specified for {}", call_[0]));
    if (by_options() && !by_radius_ && !area_.is_box)
      refuse(fmt::format("exactly one of BYRADIUS and BYBOX can be specified for {}", call_[0]));
    if (takes_any_ && !most_) refuse("the ANY argument requires COUNT argument");
  }

  std::vector<Found> find() const {
    constexpr size_t kStride = 256;  // So that ANY stops soon after it has enough.
    const size_t enough = takes_any_ ? *most_ : SIZE_MAX;
    std::vector<Found> found;
    const geo::Point center = polygon_ ? polygon_->center() : area_.center;
    const auto consider = [&](const ScoredMember& place) {
      const geo::Point point = geo::from_score(place.score);
      if (polygon_ && !polygon_->contains(point)) return;
      const std::optional<double> meters =
          polygon_ ? geo::meters_between(center, point) : area_.distance_to(point);
      if (meters && found.size() < enough)
        found.push_back({std::string(place.member), place.score, *meters / unit_});
    };
    for (const geo::ScoreRun& run : area_.cover()) {
      const size_t end = set_.count_below(run.end, false);
      for (size_t rank = set_.count_below(run.least, false); rank < end && found.size() < enough;
           rank += kStride) {
        set_.for_each({rank, std::min(rank + kStride, end)}, Direction::kForward, consider);
      }
    }
    if (order_ != Order::kNone || (most_ && !takes_any_)) {
      std::stable_sort(found.begin(), found.end(), [&](const Found& left, const Found& right) {
        return order_ == Order::kFarthestFirst ? left.distance > right.distance
                                               : left.distance < right.distance;
      });
    }
    if (most_ && found.size() > *most_) found.resize(*most_);
    return found;
  }

  void reply_with(const std::vector<Found>& found) const {
    Reply& reply = call_.reply();
    const size_t details = size_t{with_distance_} + with_score_ + with_point_;
    reply.array(found.size());
    for (const Found& place : found) {
      if (details != 0) reply.array(1 + details);
      reply.bulk(place.member);
      if (with_distance_) reply_distance(reply, place.distance);
      if (with_score_) reply.integer(static_cast<int64_t>(place.score));
      if (with_point_) reply_point(reply, geo::from_score(place.score));
    }
  }

  void store(const std::vector<Found>& found) const {
    DetachedValue result(call_.context(), Type::kSortedSet);
    SortedSetEditor set(result);
    set.reserve(found.size());
    for (const Found& place : found)
      set.set(place.member, stores_distance_ ? place.distance : place.score);
    store_collection(call_, *destination_, result, found.size(), KeyEvent::kSortedSet,
                     by_options() ? "geosearchstore" : "georadiusstore");
    // Another server may choose otherwise among equals, or round a distance otherwise.
    if (!found.empty()) log_as_stored(call_, *destination_);
  }

  Call& call_;
  SearchForm form_;
  SortedSetView set_;
  geo::Area area_;
  std::optional<geo::Polygon> polygon_;
  double unit_ = 1;
  Order order_ = Order::kNone;
  std::optional<size_t> most_;
  std::optional<std::string_view> destination_;
  bool from_member_ = false;
  bool from_point_ = false;
  bool by_radius_ = false;
  bool takes_any_ = false;
  bool with_distance_ = false;
  bool with_score_ = false;
  bool with_point_ = false;
  bool stores_distance_ = false;
};

template <SearchForm kForm>
void places_search(Call& call) {
  PlaceSearch(call, kForm).run();
}

// Of several destinations the last one counts.
void find_radius_keys(Arguments words, KeyVisitor& visitor) {
  visitor.visit(words[1], kKeyRO | kKeyAccess);
  size_t destination = 0;
  for (size_t i = 5; i + 1 < words.size(); ++i) {
    if (equals_ignoring_case(words[i], "store") || equals_ignoring_case(words[i], "storedist"))
      destination = ++i;
  }
  if (destination != 0) visitor.visit(words[destination], kKeyOW | kKeyUpdate);
}

}  // namespace

CommandFamily geo_commands() {
  constexpr uint32_t kGrows = kWrite | kDenyOom;
  constexpr KeySpec kReads = key_at(1, kKeyRO | kKeyAccess);
  constexpr KeySpec kMayStore = keys_unknown(kKeyOW | kKeyUpdate);
  // clang-format off
  static constexpr Command kCommands[] = {
    {"geoadd", places_add, -5, kGrows, kAclGeo, {key_at(1, kKeyRW | kKeyUpdate)}, "Adds places to a sorted set."},
    {"geodist", places_distance, -4, kReadOnly, kAclGeo, {kReads}, "Gives the distance between two places."},
    {"geohash", places_locate<true>, -2, kReadOnly, kAclGeo, {kReads}, "Gives the geohashes of places."},
    {"geopos", places_locate<false>, -2, kReadOnly, kAclGeo, {kReads}, "Gives the longitudes and latitudes of places."},
    {"georadius", places_search<SearchForm::kAroundPoint>, -6, kGrows, kAclGeo, {kReads, kMayStore}, "Gives or stores the places near a point.", find_radius_keys},
    {"georadius_ro", places_search<SearchForm::kAroundPoint>, -6, kReadOnly, kAclGeo, {kReads}, "Gives the places near a point."},
    {"georadiusbymember", places_search<SearchForm::kAroundMember>, -5, kGrows, kAclGeo, {kReads, kMayStore}, "Gives or stores the places near another.", find_radius_keys},
    {"georadiusbymember_ro", places_search<SearchForm::kAroundMember>, -5, kReadOnly, kAclGeo, {kReads}, "Gives the places near another."},
    {"geosearch", places_search<SearchForm::kByOptions>, -7, kReadOnly, kAclGeo, {kReads}, "Gives the places in a circle, a box or a polygon."},
    {"geosearchstore", places_search<SearchForm::kByOptionsAndStoring>, -8, kGrows, kAclGeo, {key_at(1, kKeyOW | kKeyUpdate), key_at(2, kKeyRO | kKeyAccess)}, "Stores the places in a circle, a box or a polygon."},
  };
  // clang-format on
  return kCommands;
}

}  // namespace cowbell
