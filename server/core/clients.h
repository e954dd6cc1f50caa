#pragma once

#include <map>
#include <vector>

#include "server/core/client.h"

namespace cowbell {

class Clock;
struct Hooks;

// The connected clients. Their connections own them, and remove them only between commands.
class Clients {
 public:
  Clients(const Clock& clock, const Hooks& hooks) : clock_(clock), hooks_(hooks) {}

  void add(Client& client);
  void remove(Client& client);
  Client* find(uint64_t id) const;
  // By id, and so oldest first.
  const std::map<uint64_t, Client*>& all() const { return by_id_; }
  size_t size() const { return by_id_.size(); }

  void postpone(Client& client);
  // Has each postponed command submitted again, in order of arrival.
  void resume_postponed();
  size_t postponed() const { return postponed_.size(); }

  // The buffers of all clients but replicas and the primary, as their connections last reported.
  size_t buffer_bytes() const { return buffer_bytes_; }
  void adjust_buffer_bytes(size_t before, size_t after) { buffer_bytes_ += after - before; }

 private:
  const Clock& clock_;
  const Hooks& hooks_;
  std::map<uint64_t, Client*> by_id_;
  std::vector<Client*> postponed_;
  uint64_t last_id_ = 0;
  size_t buffer_bytes_ = 0;
};

}  // namespace cowbell
