#pragma once

// Hashes as commands see them: without the fields whose expiry time has passed. Those that a
// command would meet are deleted first, which logs them, so that its own effect can be repeated as
// it is. Where nothing may be deleted, as on a replica, they are only hidden.

#include "server/core/call.h"
#include "server/store/types/hash.h"

namespace cowbell {

// As HashView.
class LiveHash {
 public:
  LiveHash(const Call& call, const Value& value);

  size_t size() const;
  std::optional<HashView::Found> find(std::string_view name) const;
  void for_each(HashView::Visitor visit) const;
  uint64_t scan(uint64_t cursor, HashView::Visitor visit) const;
  void pick(Random& random, HashView::Visitor visit) const;

 private:
  bool is_live(int64_t expiry) const { return expiry == kNoExpiry || expiry >= cutoff_ms_; }

  HashView hash_;
  int64_t cutoff_ms_;
};

// For a command that uses the whole hash.
LiveHash read_hash(const Call& call, std::string_view key);
// For one that uses only the fields of these names, or of every `stride`th.
LiveHash read_hash(const Call& call, std::string_view key, Arguments names);
KeyCell open_hash(const Call& call, std::string_view key, Arguments names, size_t stride = 1);

// Reports the change, and deletes the key if nothing is left.
void hash_shrank(Call& call, const KeyCell& cell, size_t count);

void reply_field_value(Reply& reply, const std::optional<HashView::Found>& field);

}  // namespace cowbell
