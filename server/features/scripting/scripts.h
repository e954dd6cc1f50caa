#pragma once

// Runs scripts and functions on behalf of clients: decides what they may do, and keeps the server
// answering while one runs long.

#include <optional>

#include "server/core/client.h"
#include "server/core/services.h"
#include "server/features/scripting/lua/function_libraries.h"
#include "server/features/scripting/lua/script_cache.h"

namespace cowbell {

class Call;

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

  explicit Scripts(Services& services);

  ScriptCache& cache() { return cache_; }
  FunctionLibraries& libraries() { return libraries_; }
  const std::optional<Run>& running() const { return run_; }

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
  bool is_stale() const;

  Services& services_;
  ScriptCache cache_;
  FunctionLibraries libraries_;
  Client client_;
  std::optional<Run> run_;
  int64_t served_ms_ = 0;
};

}  // namespace cowbell
