#include "server/store/types/sorted_set.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "common/random.h"
#include "server/store/types/encoding_limits.h"
#include "server/store/types/large_sorted_set.h"
#include "server/store/types/listpack.h"

namespace cowbell {
namespace {

const LargeSortedSet& large_sorted_set(const Value& value) {
  return static_cast<const LargeSortedSet&>(*value.boxed);
}

// NaN if the element is no score, which only an untrusted listpack can hold.
double unpack_score(const Element& element) {
  if (element.is_integer()) return static_cast<double>(element.integer());
  return parse_double(element.string()).value_or(NAN);
}

// A score as a listpack holds it: an integer, or the shortest text that reads back the same.
class PackedScore {
 public:
  explicit PackedScore(double score) : element_(int64_t{0}) {
    if (std::abs(score) <= 0x1p62 && score == std::trunc(score)) {
      element_ = Element(static_cast<int64_t>(score));
    } else {
      element_ =
          Element({digits_.begin(), std::to_chars(digits_.begin(), digits_.end(), score).ptr});
    }
  }
  PackedScore(const PackedScore&) = delete;
  PackedScore& operator=(const PackedScore&) = delete;

  const Element& element() const { return element_; }

 private:
  std::array<char, 32> digits_;
  Element element_;
};

// Returns the next member.
const char* visit_packed_member(const char* entry, SortedSetView::Visitor visit) {
  const Element::Text member = packed_entry::read(entry).text();
  visit({member, unpack_score(packed_entry::read(entry))});
  return entry;
}

struct PackedPlace {
  const char* entry;
  size_t rank;
};

// The first member that is not `is_before`, which takes a member's and a score's element.
template <typename Predicate>
PackedPlace packed_place(const Listpack& listpack, Predicate is_before) {
  PackedPlace place{listpack.first(), 0};
  for (const char* next = place.entry; next != listpack.end(); place = {next, place.rank + 1}) {
    const Element member = packed_entry::read(next);
    if (!is_before(member, packed_entry::read(next))) break;
  }
  return place;
}

Value large_sorted_set_from(const ValueContext& context, const Value& small, size_t expected_size) {
  auto* large =
      Boxed::create<LargeSortedSet>(context.heap, context.new_table_seed(), expected_size);
  SortedSetView(small).for_each([&](const ScoredMember& scored) {
    large->update(scored.member, [&](std::optional<double>) { return scored.score; });
  });
  return Value::of(Type::kSortedSet, large);
}

}  // namespace

size_t SortedSetView::size() const {
  return value_.boxed != nullptr ? large_sorted_set(value_).order().size()
                                 : Listpack(value_.bytes).size() / 2;
}

std::optional<double> SortedSetView::score(std::string_view member) const {
  if (value_.boxed != nullptr) {
    const LargeSortedSet::Member* found = large_sorted_set(value_).members().find(member);
    return found != nullptr ? std::optional(found->score) : std::nullopt;
  }
  const char* entry = Listpack(value_.bytes).find(Needle(member), 2);
  if (entry == nullptr) return std::nullopt;
  return unpack_score(packed_entry::peek(packed_entry::skip(entry)));
}

std::optional<size_t> SortedSetView::rank(std::string_view member) const {
  if (value_.boxed != nullptr) {
    const std::optional<double> found = score(member);
    if (!found) return std::nullopt;
    return large_sorted_set(value_).count_before({member, *found});
  }
  const Needle needle(member);
  const size_t rank =
      packed_place(Listpack(value_.bytes), [&](const Element& other, const Element&) {
        return !needle.matches(other);
      }).rank;
  return rank < size() ? std::optional(rank) : std::nullopt;
}

size_t SortedSetView::count_below(double score, bool or_equal) const {
  const auto is_below = [=](double other) { return or_equal ? other <= score : other < score; };
  if (value_.boxed != nullptr) {
    return large_sorted_set(value_).order().count_while(
        [&](const LargeSortedSet::Place& place) { return is_below(place.score); });
  }
  return packed_place(
             Listpack(value_.bytes),
             [&](const Element&, const Element& other) { return is_below(unpack_score(other)); })
      .rank;
}

size_t SortedSetView::count_below(std::string_view member, bool or_equal) const {
  const auto is_below = [=](std::string_view other) {
    return or_equal ? other <= member : other < member;
  };
  if (value_.boxed != nullptr) {
    return large_sorted_set(value_).order().count_while(
        [&](const LargeSortedSet::Place& place) { return is_below(place.member->key()); });
  }
  return packed_place(Listpack(value_.bytes),
                      [&](const Element& other, const Element&) { return is_below(other.text()); })
      .rank;
}

void SortedSetView::for_each(RankRange ranks, Direction direction, Visitor visit) const {
  size_t left = ranks.size();
  if (left == 0) return;
  const bool forward = direction == Direction::kForward;
  if (value_.boxed != nullptr) {
    return large_sorted_set(value_).order().walk(forward ? ranks.first : ranks.end - 1, direction,
                                                 [&](const LargeSortedSet::Place& place) {
                                                   visit({place.member->key(), place.score});
                                                   return --left > 0;
                                                 });
  }
  for (const char* entry = Listpack(value_.bytes).seek(2 * (forward ? ranks.first : ranks.end));
       left > 0; --left) {
    if (!forward) entry = packed_entry::before(packed_entry::before(entry));
    const char* next = visit_packed_member(entry, visit);
    if (forward) entry = next;
  }
}

uint64_t SortedSetView::scan(uint64_t cursor, Visitor visit) const {
  if (value_.boxed != nullptr) {
    return large_sorted_set(value_).members().scan(cursor, [&](void* member) {
      visit(static_cast<LargeSortedSet::Member*>(member)->scored());
    });
  }
  for_each(visit);
  return 0;
}

void SortedSetView::pick(Random& random, Visitor visit) const {
  const size_t rank = random.below(size());
  for_each({rank, rank + 1}, Direction::kForward, visit);
}

bool SortedSetEditor::adopt_listpack(std::string_view bytes) {
  if (!Listpack::is_valid(bytes)) return false;
  const Listpack listpack(bytes);
  if (listpack.size() % 2 != 0) return false;
  const Value small{Type::kSortedSet, Encoding::kListpack, bytes};
  const size_t members = listpack.size() / 2;

  bool has_scores = true;
  bool in_order = true;
  std::string previous;
  double previous_score = -HUGE_VAL;
  SortedSetView(small).for_each([&](const ScoredMember& scored) {
    has_scores = has_scores && !std::isnan(scored.score);
    in_order = in_order && !(scored < ScoredMember{previous, previous_score});
    previous = scored.member;
    previous_score = scored.score;
  });
  if (!has_scores) return false;
  const bool stays_small =
      in_order && std::cmp_less_equal(members, cell_.context().limits.zset_max_listpack_entries) &&
      has_distinct_names(listpack, 2);
  cell_.assign(stays_small ? small : large_sorted_set_from(cell_.context(), small, members));
  return view().size() == members;
}

void SortedSetEditor::reserve(size_t members) {
  if (std::cmp_greater(members, cell_.context().limits.zset_max_listpack_entries)) {
    cell_.assign(large_sorted_set_from(cell_.context(), cell_.value(), members));
  }
}

bool SortedSetEditor::set(std::string_view member, double score) {
  bool is_new = false;
  update(member, [&](std::optional<double> old) {
    is_new = !old;
    return score;
  });
  return is_new;
}

void SortedSetEditor::update(std::string_view member, Decision decide) {
  if (Boxed* boxed = cell_.writable_boxed())
    return static_cast<LargeSortedSet*>(boxed)->update(member, decide);
  Listpack listpack(cell_.value().bytes);
  const Needle needle(member);
  const char* entry = listpack.find(needle, 2);
  std::optional<double> old;
  if (entry != nullptr) old = unpack_score(packed_entry::peek(packed_entry::skip(entry)));
  const std::optional<double> decided = decide(old);
  if (!decided || decided == old) return;
  const double score = *decided;

  const EncodingLimits& limits = cell_.context().limits;
  if (entry != nullptr) {
    splice_listpack(cell_, listpack, entry, 2);
    listpack = Listpack(cell_.value().bytes);
  } else if (std::cmp_greater_equal(listpack.size() / 2, limits.zset_max_listpack_entries) ||
             std::cmp_greater(member.size(), limits.zset_max_listpack_value) ||
             listpack.bytes().size() + member.size() > Listpack::kMaxBytes) {
    cell_.assign(large_sorted_set_from(cell_.context(), cell_.value(), listpack.size() / 2));
    set(member, score);
    return;
  }
  const PackedPlace place =
      packed_place(listpack, [&](const Element& other, const Element& packed) {
        const double other_score = unpack_score(packed);
        return other_score != score ? other_score < score : other.text().view() < member;
      });
  splice_listpack(cell_, listpack, place.entry, 0, {needle.packed(), PackedScore(score).element()});
}

bool SortedSetEditor::erase(std::string_view member) {
  if (Boxed* boxed = cell_.writable_boxed())
    return static_cast<LargeSortedSet*>(boxed)->erase(member);
  const Listpack listpack(cell_.value().bytes);
  const char* entry = listpack.find(Needle(member), 2);
  if (entry != nullptr) splice_listpack(cell_, listpack, entry, 2);
  return entry != nullptr;
}

void SortedSetEditor::erase(RankRange ranks) {
  if (ranks.size() == 0) return;
  if (Boxed* boxed = cell_.writable_boxed())
    return static_cast<LargeSortedSet*>(boxed)->erase(ranks);
  const Listpack listpack(cell_.value().bytes);
  splice_listpack(cell_, listpack, listpack.seek(2 * ranks.first), 2 * ranks.size());
}

}  // namespace cowbell
