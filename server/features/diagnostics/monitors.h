#pragma once

#include <vector>

#include "common/text.h"
#include "server/core/services.h"

namespace cowbell {

struct Client;
struct KnownCommand;

// The clients that have sent MONITOR.
class Monitors {
 public:
  explicit Monitors(Services& services);

  void add(Client& client);
  void show(const Client& client, const KnownCommand& command, Arguments words) const;

 private:
  Services& services_;
  std::vector<Client*> clients_;
};

}  // namespace cowbell
