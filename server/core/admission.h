#pragma once

// Decides whether a request may run now. The checks come in Redis's order, which decides the error
// that a client sees when several apply.

#include <string>

#include "common/text.h"

namespace cowbell {

class AccessControl;
class CommandTable;
class Evictor;
class LatencyRecorder;
class Pauses;
class Transactions;
struct Client;
struct KnownCommand;
struct Settings;
struct ServerStatus;

struct Request {
  Arguments words;                        // At least one.
  const KnownCommand* command = nullptr;  // Null if unknown.
};

enum class Verdict { kAdmitted, kRefused, kPostponed };

class Admission {
 public:
  Admission(const Settings& settings, Evictor& evictor, const ServerStatus& status,
            const CommandTable& commands, const Transactions& transactions, const Pauses& pauses,
            LatencyRecorder& latency, AccessControl& access)
      : settings_(settings),
        evictor_(evictor),
        status_(status),
        commands_(commands),
        transactions_(transactions),
        pauses_(pauses),
        latency_(latency),
        access_(access) {}

  // Evicts if memory is over the limit.
  Verdict admit(Client& client, const Request& request, std::string& error);

  // Scripts make these checks for each command that they run.
  // The error that a write gets now, or nothing.
  std::string_view write_error() const;
  // Whether this is a replica that has lost its primary and may not serve what it has.
  bool is_stale() const;
  // As of the start of the client's command that is now running.
  bool out_of_memory() const { return out_of_memory_; }

 private:
  bool make_room();
  bool may_change_data(const Client& client, const Request& request) const;

  const Settings& settings_;
  Evictor& evictor_;
  const ServerStatus& status_;
  const CommandTable& commands_;
  const Transactions& transactions_;
  const Pauses& pauses_;
  LatencyRecorder& latency_;
  AccessControl& access_;
  bool out_of_memory_ = false;
};

}  // namespace cowbell
