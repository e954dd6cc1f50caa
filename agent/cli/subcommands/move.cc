// Makes a replica the primary without losing a write. Writes are paused on the old primary from
// before the replica's last byte until the old primary refuses them, so none is acknowledged by a
// server that is about to be overwritten. SENTINEL FAILOVER alone does not do that.

#include <fmt/core.h>

#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "agent/cli/subcommand.h"
#include "agent/sources/connection.h"
#include "agent/sources/credentials.h"
#include "agent/sources/info.h"
#include "common/clock.h"
#include "common/function_ref.h"

namespace cowbell::agent {
namespace {

constexpr int kMoveCallMs = 10'000;
// Sentinel asks each server for INFO every 10 s.
constexpr int64_t kSentinelLearnsMs = 35'000;
// Far longer than the steps that it covers. It ends the pause if this program is killed.
constexpr int64_t kMovePauseMs = 120'000;
constexpr int64_t kPromotionMs = 30'000;

struct MoveArguments {
  std::string from;
  std::string to;
  std::string sentinel;
  std::string group;
  std::string password_file;
  std::string sentinel_password_file;
  TlsFiles tls;
  int64_t catch_up_ms = 3'000;
};

// Sentinel closes a server's clients when it changes its role, so each call may connect afresh.
class MovePeer {
 public:
  explicit MovePeer(Endpoint where) : endpoint(std::move(where)) {}

  Result<ServerReply> call(const ServerCommand& command) {
    Result<ServerReply> reply = connection_ ? connection_->call(command) : fail("");
    if (!reply) {
      reply = Connection::open(endpoint, kMoveCallMs).and_then([&](auto opened) {
        connection_ = std::move(opened);
        return connection_->call(command);
      });
    }
    if (reply && !reply->is_error()) return reply;
    return fail(fmt::format("{}: {} failed: {}", endpoint.name(), command[0],
                            reply ? reply->text : reply.error().message));
  }
  // For a command that must not be repeated. A failure means that it may have run or not.
  Result<ServerReply> call_once(const ServerCommand& command) { return connection_->call(command); }
  Result<Info> replication() {
    return call({"INFO", "replication"}).map([](const auto& reply) {
      return Info::parse(reply.text);
    });
  }

  const Endpoint endpoint;

 private:
  std::unique_ptr<Connection> connection_;
};

class Move {
 public:
  Move(const MoveArguments& arguments, Endpoint from, Endpoint to, std::optional<Endpoint> sentinel)
      : arguments_(arguments), from_(std::move(from)), to_(std::move(to)) {
    if (sentinel) sentinel_.emplace(std::move(*sentinel));
  }

  // For how many milliseconds writes were paused.
  Result<int64_t> run() {
    COWBELL_TRY(check_roles());
    Result<int64_t> paused = (sentinel_ ? make_sentinel_prefer_it() : Status()).and_then([this] {
      return change_places();
    });
    if (priority_) note(to_.call({"CONFIG", "SET", "replica-priority", *priority_}));
    if (!paused && !priority_) return paused;
    for (MovePeer* server : {&from_, &to_}) note(server->call({"CONFIG", "REWRITE"}));
    COWBELL_TRY(paused);
    if (const Status follows = await_old_primary(); !follows) {
      return fail(fmt::format("{} is the primary, but {} does not follow it: {}",
                              to_.endpoint.name(), from_.endpoint.name(), follows.error().message));
    }
    return paused;
  }

  std::vector<std::string> warnings;

 private:
  void note(const Result<ServerReply>& reply) {
    if (!reply) warnings.push_back(reply.error().message);
  }

  Status wait_for(std::string_view what, int64_t limit_ms, FunctionRef<Result<bool>()> is_so) {
    for (const int64_t start_ms = clock_.monotonic_ms();;) {
      const Result<bool> so = is_so();
      COWBELL_TRY(so);
      if (*so) return {};
      if (clock_.monotonic_ms() - start_ms > limit_ms) {
        return fail(fmt::format("waited {} ms for {}", limit_ms, what));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  Status check_roles() {
    const Result<Info> primary = from_.replication();
    const Result<Info> replica = to_.replication();
    COWBELL_TRY(primary);
    COWBELL_TRY(replica);
    if (primary->text("role") != "master") return fail(from_.endpoint.name() + " is not a primary");
    if (replica->text("master_link_status") != "up" ||
        replica->text("master_replid") != primary->text("master_replid")) {
      return fail(fmt::format("{} is not a replica of {} whose link is up", to_.endpoint.name(),
                              from_.endpoint.name()));
    }
    // The old primary must follow the new one at an address that works from where it stands.
    const auto announced = to_.call({"CONFIG", "GET", "replica-announce-*"});
    COWBELL_TRY(announced);
    ServerConfig config = to_config(*announced);
    host_ =
        config["replica-announce-ip"].empty() ? to_.endpoint.host : config["replica-announce-ip"];
    port_ = config["replica-announce-port"] == "0" ? std::to_string(to_.endpoint.port)
                                                   : config["replica-announce-port"];
    return {};
  }

  Result<std::string> run_id_of(MovePeer& server) {
    return server.call({"INFO", "server"}).map([](const auto& reply) {
      return std::string(Info::parse(reply.text).text("run_id"));
    });
  }

  // Sentinel chooses the replica itself, by the lowest priority, and only this one is waited for.
  Status make_sentinel_prefer_it() {
    const Result<std::string> old_id = run_id_of(from_);
    const Result<std::string> new_id = run_id_of(to_);
    const auto before = to_.call({"CONFIG", "GET", "replica-priority"});
    COWBELL_TRY(old_id);
    COWBELL_TRY(new_id);
    COWBELL_TRY(before);
    COWBELL_TRY(wait_for("Sentinel to see --from as the group's primary", kSentinelLearnsMs, [&] {
      return sentinel_->call({"SENTINEL", "MASTER", arguments_.group}).map([&](const auto& group) {
        return to_config(group)["runid"] == *old_id;
      });
    }));
    COWBELL_TRY(to_.call({"CONFIG", "SET", "replica-priority", "1"}));
    priority_ = to_config(*before)["replica-priority"];
    return wait_for("Sentinel to see the replica as the only one of priority 1", kSentinelLearnsMs,
                    [&] { return sentinel_prefers(*new_id); });
  }

  Result<bool> sentinel_prefers(const std::string& run_id) {
    const auto replicas = sentinel_->call({"SENTINEL", "REPLICAS", arguments_.group});
    COWBELL_TRY(replicas);
    bool preferred = false;
    for (const ServerReply& described : replicas->elements) {
      ServerConfig replica = to_config(described);
      if (replica["slave-priority"] != "1") continue;
      if (replica["runid"] != run_id) return false;
      preferred = replica["flags"] == "slave" && replica["master-link-status"] == "ok";
      host_ = replica["ip"];
      port_ = replica["port"];
    }
    return preferred;
  }

  Result<int64_t> change_places() {
    const int64_t start_ms = clock_.monotonic_ms();
    COWBELL_TRY(from_.call({"CLIENT", "PAUSE", std::to_string(kMovePauseMs), "WRITE"}));
    if (const Status begun = catch_up().and_then([this] { return ask_for_promotion(); }); !begun) {
      note(from_.call({"CLIENT", "UNPAUSE"}));
      return fail(begun.error().message + ". The roles are as they were");
    }
    const Status changed = await_promotion().and_then([this]() -> Status {
      COWBELL_TRY(from_.call({"REPLICAOF", host_, port_}));
      // As Sentinel does, so that clients ask it for the new address.
      if (sentinel_) note(from_.call({"CLIENT", "KILL", "TYPE", "normal"}));
      COWBELL_TRY(from_.call({"CLIENT", "UNPAUSE"}));
      return {};
    });
    if (changed) return clock_.monotonic_ms() - start_ms;
    return fail(fmt::format(
        "{}. Both may now be primaries, so {} stays paused for up to {} s: make one a replica of "
        "the other, then send it CLIENT UNPAUSE",
        changed.error().message, from_.endpoint.name(), kMovePauseMs / 1000));
  }

  Status catch_up() {
    const Result<Info> primary = from_.replication();
    COWBELL_TRY(primary);
    return wait_for("the replica to catch up", arguments_.catch_up_ms, [&] {
      return to_.replication().map([&](const Info& replica) {
        return replica.text("master_replid") == primary->text("master_replid") &&
               replica.integer("master_repl_offset") >= primary->integer("master_repl_offset");
      });
    });
  }

  // Fails only if it is certain that no promotion has begun.
  Status ask_for_promotion() {
    MovePeer& peer = sentinel_ ? *sentinel_ : to_;
    COWBELL_TRY(peer.call({"PING"}));
    const Result<ServerReply> reply =
        peer.call_once(sentinel_ ? ServerCommand{"SENTINEL", "FAILOVER", arguments_.group}
                                 : ServerCommand{"REPLICAOF", "NO", "ONE"});
    if (!reply || !reply->is_error() || reply->text.starts_with("INPROG")) return {};
    return fail(fmt::format("{} refused: {}", peer.endpoint.name(), reply->text));
  }

  Status await_old_primary() {
    return wait_for("its link to come up", kPromotionMs, [&] {
      return from_.replication().and_then([](const Info& info) -> Result<bool> {
        if (!info.text("master_link_error").empty())
          return fail(std::string(info.text("master_link_error")));
        return info.text("master_link_status") == "up" || info.flag("master_sync_in_progress");
      });
    });
  }

  Status await_promotion() {
    if (!sentinel_) {
      return wait_for("the replica to be promoted", kPromotionMs, [&] {
        return to_.replication().map(
            [](const Info& info) { return info.text("role") == "master"; });
      });
    }
    return wait_for("Sentinel to promote the replica", kPromotionMs, [&] {
      return sentinel_->call({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", arguments_.group})
          .map([&](const ServerReply& address) {
            return address.elements.size() == 2 && address.elements[0].text == host_ &&
                   address.elements[1].text == port_;
          });
    });
  }

  const MoveArguments& arguments_;
  SystemClock clock_;
  MovePeer from_;
  MovePeer to_;
  std::optional<MovePeer> sentinel_;
  std::string host_;
  std::string port_;
  std::optional<std::string> priority_;  // The replica's own, while it is changed.
};

bool is_loopback(const Endpoint& where) {
  return where.transport == Endpoint::Transport::kUnix || where.host == "localhost" ||
         where.host == "::1" || where.host.starts_with("127.");
}

Result<int> run_move(const MoveArguments& arguments, bool json) {
  if (arguments.sentinel.empty() != arguments.group.empty()) {
    return fail("--sentinel and --group go together");
  }
  const auto from =
      endpoint_with_credentials(arguments.from, arguments.password_file, arguments.tls);
  const auto to = endpoint_with_credentials(arguments.to, arguments.password_file, arguments.tls);
  COWBELL_TRY(from);
  COWBELL_TRY(to);
  if (to->transport == Endpoint::Transport::kUnix) {
    return fail("--to must be a host and port, since the old primary will connect to it");
  }
  if (is_loopback(*to) && !is_loopback(*from)) {
    return fail(
        "--to must be an address at which the old primary can reach it, not a loopback one");
  }
  std::optional<Endpoint> sentinel;
  if (!arguments.sentinel.empty()) {
    auto found = endpoint_with_credentials(arguments.sentinel, arguments.sentinel_password_file,
                                           arguments.tls);
    COWBELL_TRY(found);
    sentinel = std::move(*found);
    // COWBELL_PASSWORD is the servers'.
    if (arguments.sentinel_password_file.empty()) sentinel->password.clear();
  }

  Move move(arguments, *from, *to, std::move(sentinel));
  const Result<int64_t> paused_ms = move.run();
  for (const std::string& warning : move.warnings) fmt::print(stderr, "Warning: {}\n", warning);
  COWBELL_TRY(paused_ms);
  if (json) {
    fmt::print("{}\n", nlohmann::json{{"primary", to->name()}, {"paused_ms", *paused_ms}}.dump(2));
  } else {
    fmt::print("{} is the primary, and {} follows it. Writes were paused for {} ms.\n", to->name(),
               from->name(), *paused_ms);
  }
  return 0;
}

}  // namespace

Subcommand move_subcommand() {
  const auto given = std::make_shared<MoveArguments>();
  return {
      .name = "move",
      .help = "Make a primary and its replica change places, losing no write",
      .options =
          {
              {"--from", "The primary, as a URL", &given->from, true},
              {"--to", "The replica that takes its place", &given->to, true},
              {"--sentinel", "A Sentinel that watches them, as a URL", &given->sentinel},
              {"--group", "The name under which it watches them", &given->group},
              {"--password-file", "Holds the servers' password", &given->password_file},
              {"--sentinel-password-file", "Holds Sentinel's", &given->sentinel_password_file},
              {"--tls-ca", "The authority of rediss:// servers", &given->tls.ca},
              {"--tls-cert", "A client certificate", &given->tls.certificate},
              {"--tls-key", "Its key", &given->tls.key},
              {"--catch-up-ms", "Give up if the replica needs longer", &given->catch_up_ms},
          },
      .run = [given](const Invocation& invocation) { return run_move(*given, invocation.json); },
  };
}

}  // namespace cowbell::agent
