#pragma once

// Runs scripts and functions on behalf of clients: decides what they may do, and keeps the server
// answering while one runs long.

#include <optional>

#include "server/core/client.h"
#include "server/features/scripting/lua/function_libraries.h"
#include "server/features/scripting/lua/script_cache.h"

namespace cowbell {

class AccessControl;
class Admission;
class Call;
class ChangeFeed;
class Clients;
class Clock;
class CommandTable;
class Dispatcher;
class Host;
class Info;
class Shutdown;
struct CommandSettings;
struct KnownCommand;
struct ScriptStatus;
struct ServerStats;

class Scripts final : private ScriptHost {
 public:
  using Dialect = Interpreter::Dialect;

  struct Run {
    Dialect dialect;
    std::string_view name;
    unsigned flags;
    Call& call;
    int64_t started_ms = 0;
    bool wrote = false;
    bool killed = false;
  };

  Scripts(const Clock& clock, Host& host, const CommandSettings& settings,
          ScriptStatus& script_status, ServerStats& stats, const CommandTable& commands,
          Clients& clients, ChangeFeed& changes, const Shutdown& shutdown, AccessControl& access,
          const Admission& admission, Dispatcher& dispatcher, Info& info);

  ScriptCache& cache() { return cache_; }
  FunctionLibraries& libraries() { return libraries_; }
  const std::optional<Run>& running() const { return run_; }

  // Empty unless a script is past busy-reply-threshold.
  const std::string& busy_error() const;

  // `call` is EVAL, FCALL or one of their variants, with a valid number of keys.
  void run(Call& call, Dialect dialect, const Invocation& invocation, unsigned flags);
  // Refuses unless a script of that dialect is running and has not written.
  void kill(Dialect dialect);

 private:
  std::string_view run_command(Arguments words) override;
  Result<bool> permits(Arguments words) override;
  bool resp3() const override { return client_.reply.resp3(); }
  void set_resp3(bool resp3) override { client_.reply.set_resp3(resp3); }
  void set_outlets(bool log, bool replicas) override;
  std::string_view check_in() override;

  // Each returns an error, or nothing.
  std::string why_not_start(const Client& caller, unsigned flags, bool read_only) const;
  std::string why_not_write(const Client& caller) const;
  std::string why_not_run(const KnownCommand* command, Arguments words);

  const Clock& clock_;
  Host& host_;
  const CommandSettings& settings_;
  ScriptStatus& script_status_;
  ServerStats& stats_;
  const CommandTable& commands_;
  Clients& clients_;
  ChangeFeed& changes_;
  const Shutdown& shutdown_;
  AccessControl& access_;
  const Admission& admission_;
  Dispatcher& dispatcher_;
  ScriptCache cache_;
  FunctionLibraries libraries_;
  Client client_;
  std::optional<Run> run_;
  int64_t served_ms_ = 0;
};

}  // namespace cowbell
