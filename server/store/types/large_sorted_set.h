#pragma once

#include "server/store/table/hash_table.h"
#include "server/store/types/counted_string.h"
#include "server/store/types/ranked_tree.h"
#include "server/store/types/sorted_set.h"

namespace cowbell {

// The boxed form of a sorted set. Each member is one block, which both indexes point at.
class LargeSortedSet final : public Boxed {
 public:
  // Its name follows it.
  struct Member {
    double score;

    std::string_view key() const { return counted_string::read(this + 1); }
    ScoredMember scored() const { return {key(), score}; }
  };
  // The score is repeated so that a search reads members only to break ties.
  struct Place {
    double score;
    Member* member;
  };

  LargeSortedSet(Heap& heap, uint64_t seed, size_t expected_size);
  ~LargeSortedSet() override;

  const TableOf<Member>& members() const { return members_; }
  const RankedTree<Place>& order() const { return order_; }
  size_t count_before(const ScoredMember& scored) const;

  void update(std::string_view name, SortedSetEditor::Decision decide);
  bool erase(std::string_view name);
  void erase(RankRange ranks);

  std::string_view encoding_name() const override { return "skiplist"; }
  size_t free_effort() const override { return members_.size(); }
  Boxed* clone() const override;
  uint64_t compact(uint64_t cursor) override;

 private:
  Member* create_member(const ScoredMember& scored);

  TableOf<Member> members_;
  RankedTree<Place> order_;
};

}  // namespace cowbell
