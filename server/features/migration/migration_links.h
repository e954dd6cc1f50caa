#pragma once

// MIGRATE's connections to other servers. They are kept for a while, since keys are often moved
// one call at a time. Everything here blocks the server, as MIGRATE must.

#include <map>
#include <string>

#include "common/descriptor.h"
#include "common/result.h"
#include "server/core/resolver.h"

namespace cowbell {

class Clock;
class Info;

class MigrationLink {
 public:
  explicit MigrationLink(Descriptor socket) : socket_(std::move(socket)) {}

  // Each fails after that long without progress.
  Status send(std::string_view bytes, int timeout_ms) const;
  Result<std::string> read_line(int timeout_ms);
  // Whether the other side has closed it, or said something that nobody asked for.
  bool is_spoiled() const;

  int64_t used_ms = 0;

 private:
  Descriptor socket_;
  std::string received_;
};

class MigrationLinks {
 public:
  MigrationLinks(const Clock& clock, Info& info);

  // The caller gives it back with keep() if every request on it has had its reply.
  Result<MigrationLink> take(const std::string& host, const std::string& port,
                             const std::string& source, int timeout_ms);
  void keep(const std::string& host, const std::string& port, MigrationLink link);
  // Closes those that have been idle for long.
  void tick();

 private:
  const Clock& clock_;
  Resolver resolver_;
  std::map<std::pair<std::string, std::string>, MigrationLink> idle_;
};

}  // namespace cowbell
