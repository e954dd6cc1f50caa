#include "server/features/admin/digest.h"

#include "server/features/scripting/lua/sha1.h"
#include "server/store/keyspace/keyspace.h"
#include "server/store/types/hash.h"
#include "server/store/types/list.h"
#include "server/store/types/set.h"
#include "server/store/types/sorted_set.h"
#include "server/store/types/stream.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

// As in a reply, but here Redis gives even a whole number an exponent once it ends in eight zeros.
std::string digested_score(double score) {
  std::string text(NumberText(score).view());
  if (!text.ends_with("00000000")) return text;
  const size_t first = text.starts_with('-') ? 1 : 0;
  const size_t exponent = text.size() - first - 1;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.size() > first + 1) text.insert(first + 1, ".");
  return text + "e+" + std::to_string(exponent);
}

class Digest {
 public:
  std::string hex() const { return to_hex(bytes_); }

  // The order of these makes no difference.
  void add(std::string_view part) {
    const std::string hash = sha1(part);
    for (size_t i = 0; i < bytes_.size(); ++i) bytes_[i] ^= hash[i];
  }
  void add(const Digest& part) { add(part.bytes_); }
  void add_pair(std::string_view first, std::string_view second) {
    Digest pair;
    pair.chain(first);
    pair.chain(second);
    add(pair);
  }

  // The order of these does.
  void chain(std::string_view part) {
    add(part);
    bytes_ = sha1(bytes_);
  }
  void chain_number(uint32_t number) {
    chain(std::string{char(number >> 24), char(number >> 16), char(number >> 8), char(number)});
  }

 private:
  std::string bytes_ = std::string(20, '\0');
};

void digest_value_into(Digest& digest, const Entry& entry) {
  const Value value = entry.value();
  const auto chain = [&](std::string_view part) { digest.chain(part); };
  // Redis numbers its types as we do, but for its modules' type before streams.
  digest.chain_number(value.type == Type::kStream ? 6 : static_cast<uint32_t>(value.type));
  switch (value.type) {
    case Type::kString: chain(string_of(value)); break;
    case Type::kList: ListView(value).for_each(chain); break;
    case Type::kSet:
      SetView(value).for_each([&](std::string_view member) { digest.add(member); });
      break;
    case Type::kSortedSet:
      SortedSetView(value).for_each([&](const ScoredMember& each) {
        digest.add_pair(each.member, digested_score(each.score));
      });
      break;
    case Type::kHash:
      HashView(value).for_each([&](const HashField& field) {
        const bool timed = field.expires_at != kNoExpiry;
        digest.add_pair(field.name, std::string(field.value) + (timed ? "!!hexpire!!" : ""));
      });
      break;
    case Type::kStream:
      StreamView(value).walk(
          {}, StreamId::max(), Direction::kForward, [&](const StreamEntry& each) {
            chain(std::to_string(each.id.ms) + '.' + std::to_string(each.id.sequence));
            each.for_each_word(chain);
            return true;
          });
  }
  if (entry.timed()) digest.add("!!expire!!");
}

}  // namespace

std::string digest_of_value(const Entry* entry) {
  Digest digest;
  if (entry != nullptr) digest_value_into(digest, *entry);
  return digest.hex();
}

std::string digest_of_keyspace(const Keyspace& keyspace) {
  Digest whole;
  for (int number = 0; number < keyspace.database_count(); ++number) {
    if (keyspace.database(number).size() == 0) continue;
    whole.chain_number(number);
    keyspace.database(number).table().for_each([&](const auto* item) {
      const auto& entry = *static_cast<const Entry*>(item);
      Digest digest;
      digest.chain(entry.key());
      digest_value_into(digest, entry);
      whole.add(digest);
    });
  }
  return whole.hex();
}

}  // namespace cowbell
