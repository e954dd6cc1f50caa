#pragma once

// Holds the reply to CONFIG SET appendonly yes until the AOF has its first base, so that OK means
// that writes are as safe as appendfsync says. Other clients are served meanwhile.

#include <set>

namespace cowbell {

class AofKeeper;
class Blocking;
class Call;
class Config;
struct Client;

class FirstBaseWaits {
 public:
  FirstBaseWaits(Config& config, Blocking& blocking, AofKeeper& aof)
      : config_(config), blocking_(blocking), aof_(aof) {}

  // Replies OK: at once, unless the AOF is being turned on.
  void reply_when_on(Call& call);
  void end_turn();

 private:
  Config& config_;
  Blocking& blocking_;
  AofKeeper& aof_;
  std::set<Client*> waiting_;
};

}  // namespace cowbell
