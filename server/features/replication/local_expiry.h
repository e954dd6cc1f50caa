#pragma once

// Keys that clients of a writable replica gave a deadline. No primary will ever delete these, so
// the replica does.

#include <set>

#include "server/core/change_feed.h"
#include "server/core/key_map.h"

namespace cowbell {

class LocalExpiry final : public KeyListener {
 public:
  explicit LocalExpiry(Services& services) : services_(services) {}

  void set_active(bool active);
  void expire_some();
  size_t size() const { return keys_.size(); }

  void on_key_event(int database, std::string_view key, KeyEvent kind, std::string_view event,
                    Client* by) override;

 private:
  Services& services_;
  std::set<KeyName> keys_;
  KeyName next_;
};

}  // namespace cowbell
