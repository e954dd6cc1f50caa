#pragma once

// A small sorted set is a listpack of members and scores in turn, in order. A large one is a table
// of members beside a tree that knows their ranks. Every range is first turned into ranks.

#include "common/function_ref.h"
#include "server/store/types/element.h"
#include "server/store/types/value.h"

namespace cowbell {

struct ScoredMember {
  std::string_view member;
  double score;

  bool operator<(const ScoredMember& other) const {
    return score != other.score ? score < other.score : member < other.member;
  }
};

// Ranks from `first` up to, but without, `end`.
struct RankRange {
  size_t first = 0;
  size_t end = 0;

  size_t size() const { return end > first ? end - first : 0; }
};

// Valid until the value changes. It writes nothing, so a forked child may use it.
class SortedSetView {
 public:
  using Visitor = FunctionRef<void(const ScoredMember&)>;

  explicit SortedSetView(const Value& value) : value_(value) {}

  size_t size() const;
  std::optional<double> score(std::string_view member) const;
  std::optional<size_t> rank(std::string_view member) const;
  // How many members have a lower score, or an equal one too.
  size_t count_below(double score, bool or_equal) const;
  // The same by name, which has a meaning only if all scores are equal.
  size_t count_below(std::string_view member, bool or_equal) const;

  // Requires that the ranks exist.
  void for_each(RankRange ranks, Direction direction, Visitor visit) const;
  void for_each(Visitor visit) const { for_each({0, size()}, Direction::kForward, visit); }
  // As HashTable::scan. A small sorted set is visited whole.
  uint64_t scan(uint64_t cursor, Visitor visit) const;
  // One member, each as likely as any other. Requires that there is one.
  void pick(Random& random, Visitor visit) const;

 private:
  Value value_;
};

// No score may be NaN.
class SortedSetEditor {
 public:
  // Takes a member's score, if it has one, and returns the one to set, if any.
  using Decision = FunctionRef<std::optional<double>(std::optional<double>)>;

  explicit SortedSetEditor(ValueCell& cell) : cell_(cell) {}

  SortedSetView view() const { return SortedSetView(cell_.value()); }
  // Fills an empty cell from an untrusted listpack. False if it is malformed or repeats a member,
  // and the cell must then be discarded.
  bool adopt_listpack(std::string_view bytes);
  // Prepares an empty cell for that many members. It allocates in proportion, so bound the number.
  void reserve(size_t members);
  // True if the member is new.
  bool set(std::string_view member, double score);
  void update(std::string_view member, Decision decide);
  bool erase(std::string_view member);
  // Requires that the ranks exist.
  void erase(RankRange ranks);

 private:
  ValueCell& cell_;
};

}  // namespace cowbell
