#pragma once

// Keys that clients of a writable replica gave a TTL. No primary will ever delete these, so
// the replica does.

#include <set>

#include "server/core/change_feed.h"
#include "server/core/key_map.h"

namespace cowbell {

class ChangeFeed;
class Keyspace;
struct RoleStatus;

class LocalExpiry final : public KeyListener {
 public:
  LocalExpiry(Keyspace& keyspace, const RoleStatus& role, ChangeFeed& changes)
      : keyspace_(keyspace), role_(role), changes_(changes) {}

  void set_active(bool active);
  void expire_some();
  size_t size() const { return keys_.size(); }

  void on_key_event(int database, std::string_view key, KeyEvent kind, std::string_view event,
                    Client* by) override;

 private:
  Keyspace& keyspace_;
  const RoleStatus& role_;
  ChangeFeed& changes_;
  std::set<KeyName> keys_;
  KeyName next_;
};

}  // namespace cowbell
