#include "server/store/types/large_sorted_set.h"

namespace cowbell {

LargeSortedSet::LargeSortedSet(Heap& heap, uint64_t seed, size_t expected_size)
    : Boxed(heap), members_(seed) {
  members_.reserve(account(), expected_size);
}

LargeSortedSet::~LargeSortedSet() {
  order_.for_each([&](const Place& place) { account().free(place.member); });
  order_.clear(account());
  members_.clear(account());
}

size_t LargeSortedSet::count_before(const ScoredMember& scored) const {
  return order_.count_while([&](const Place& place) {
    if (place.score == scored.score) [[unlikely]]
      return place.member->key() < scored.member;
    return place.score < scored.score;
  });
}

LargeSortedSet::Member* LargeSortedSet::create_member(const ScoredMember& scored) {
  void* block = account().allocate(sizeof(Member) + counted_string::size_for(scored.member));
  counted_string::write(static_cast<char*>(block) + sizeof(Member), scored.member);
  return new (block) Member{scored.score};
}

void LargeSortedSet::update(std::string_view name, SortedSetEditor::Decision decide) {
  const uint64_t hash = members_.hash(name);
  Member* member = members_.find(hash, name);
  const std::optional<double> score =
      decide(member != nullptr ? std::optional(member->score) : std::nullopt);
  if (!score || (member != nullptr && member->score == *score)) return;

  if (member == nullptr) {
    member = create_member({name, *score});
    members_.insert(account(), hash, member);
  } else {
    order_.erase(account(), count_before(member->scored()));
    if (heap().is_shared(member)) {
      Member* shared = member;
      member = create_member({name, *score});
      members_.replace(account(), hash, shared, member);
      account().free(shared);
    }
    member->score = *score;
  }
  order_.insert(account(), count_before({name, *score}), {*score, member});
}

bool LargeSortedSet::erase(std::string_view name) {
  const uint64_t hash = members_.hash(name);
  Member* member = members_.find(hash, name);
  if (member == nullptr) return false;
  order_.erase(account(), count_before(member->scored()));
  members_.erase(account(), hash, member);
  account().free(member);
  return true;
}

void LargeSortedSet::erase(RankRange ranks) {
  size_t left = ranks.size();
  order_.walk(ranks.first, Direction::kForward, [&](const Place& place) {
    members_.erase(account(), members_.hash(place.member->key()), place.member);
    account().free(place.member);
    return --left > 0;
  });
  order_.erase(account(), ranks.first, ranks.size());
}

Boxed* LargeSortedSet::clone() const {
  auto* copy = create<LargeSortedSet>(heap(), members_.hash("seed of a copy"), members_.size());
  order_.for_each([&](const Place& place) {
    Member* member = copy->create_member(place.member->scored());
    copy->members_.insert(copy->account(), copy->members_.hash(member->key()), member);
    copy->order_.push_back(copy->account(), {place.score, member});
  });
  return copy;
}

// An even cursor is a rank in the tree, which moves the members. An odd one is the table's.
uint64_t LargeSortedSet::compact(uint64_t cursor) {
  if (cursor % 2 == 1) {
    cursor = members_.compact(account(), cursor / 2, [](void* member) { return member; });
    return cursor == 0 ? 0 : 2 * cursor + 1;
  }
  const size_t rank = order_.compact(heap(), cursor / 2, [&](Place& place) {
    auto* moved = static_cast<Member*>(heap().move_if_needed(place.member));
    if (moved == place.member) return;
    members_.replace(account(), members_.hash(moved->key()), place.member, moved);
    place.member = moved;
  });
  return rank == 0 ? 1 : 2 * rank;
}

}  // namespace cowbell
