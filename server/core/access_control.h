#pragma once

// What the core asks of access control, which features/acl implements.

#include <cstdint>
#include <optional>
#include <string>

#include "common/text.h"

namespace cowbell {

struct Client;
struct KnownCommand;

enum class AclContext : uint8_t { kTopLevel, kTransaction, kScript };

// For a command that is being queued: an earlier one in its transaction may select another.
inline constexpr int kDatabaseNotKnown = -1;

// The user that a client is signed in as.
class Principal {
 public:
  virtual ~Principal() = default;
  virtual const std::string& name() const = 0;
  virtual bool permits(const KnownCommand& command, Arguments words, int database) const = 0;
  // For a command that works out the names of further keys to read.
  virtual bool may_read_any_key_with(const KnownCommand& command, Arguments words,
                                     int database) const = 0;
  // If so, no command needs to be checked. Not virtual, since every command asks.
  bool unrestricted() const { return unrestricted_; }

 protected:
  bool unrestricted_ = false;
};

class AccessControl {
 public:
  virtual ~AccessControl() = default;
  // Logs a denial, and returns its error. For a script, `client` is the one that called it.
  virtual std::optional<std::string> check(const Client& client, const KnownCommand& command,
                                           Arguments words, int database, AclContext context) = 0;
  // Why enable-debug-command or enable-module-command keeps a kProtected command from this client.
  virtual std::optional<std::string> check_protected(const Client& client,
                                                     const KnownCommand& command) const = 0;
  // Null if there is none.
  virtual const Principal* find_user(std::string_view name) const = 0;
};

}  // namespace cowbell
