#pragma once

// SNAPSHOT RESTORE: keeps the present data, loads a snapshot in its place, and answers once the
// files hold it. Writes wait meanwhile, so that the kept snapshot lacks none.

#include <cstdint>
#include <string>

#include "common/result.h"

namespace cowbell {

class Blocking;
class DataSwap;
class Pauses;
class Persistence;
struct Client;
struct RoleStatus;

class Restore {
 public:
  Restore(const RoleStatus& role, Blocking& blocking, Pauses& pauses, Persistence& persistence,
          DataSwap& data_swap)
      : role_(role),
        blocking_(blocking),
        pauses_(pauses),
        persistence_(persistence),
        data_swap_(data_swap) {}

  // `name` is of a file beside the RDB file. Unless this fails, the client is answered later.
  Status begin(Client& client, const std::string& name);
  void tick();

 private:
  enum class Stage { kIdle, kKeeping, kStoring };

  Result<std::string> find_file() const;
  Status load();
  void finish(const Status& outcome);

  const RoleStatus& role_;
  Blocking& blocking_;
  Pauses& pauses_;
  Persistence& persistence_;
  DataSwap& data_swap_;
  Stage stage_ = Stage::kIdle;
  std::string name_;
  Client* client_ = nullptr;  // Null once it has stopped waiting.
};

}  // namespace cowbell
