#include "server/features/replication/primary_link.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "common/worker.h"
#include "server/config/settings.h"
#include "server/core/clients.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/status.h"
#include "server/features/replication/data_swap.h"
#include "server/features/replication/full_sync.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr int64_t kLinkBeatMs = 1000;
constexpr size_t kLongestHandshakeLine = 4096;

}  // namespace

PrimaryLink::PrimaryLink(const Clock& clock, Host& host, Worker& file_worker,
                         const Settings& settings, Keyspace& keyspace,
                         const LoadStatus& load_status, const ScriptStatus& script_status,
                         RoleStatus& role, Clients& clients, Hooks& hooks, History& history,
                         Replicas& replicas, StreamApplier& applier, DataSwap& data_swap)
    : clock_(clock),
      host_(host),
      file_worker_(file_worker),
      settings_(settings),
      keyspace_(keyspace),
      load_status_(load_status),
      script_status_(script_status),
      role_(role),
      clients_(clients),
      history_(history),
      replicas_(replicas),
      applier_(applier),
      data_swap_(data_swap) {
  hooks.client_gone.add([this](Client& client) {
    if (&client != client_) return;
    client_ = nullptr;
    // A snapshot that has arrived whole is worth loading even so.
    if (stage_ != Stage::kLoading)
      break_off(stage_ == Stage::kHandshake ? "it cannot be reached" : "the connection was closed");
  });
  hooks.stats_reset.add([this] { input_bytes_ = 0; });
}

void PrimaryLink::follow(const PrimaryAddress& address, HandOverDone hand_over) {
  disconnect();
  address_ = address;
  role_.is_replica = !address.host.empty();
  hand_over_ = std::move(hand_over);
  last_error_.clear();
  down_since_ms_.reset();
  failed_loads_ = 0;
  connect_at_ms_ = 0;
}

void PrimaryLink::disconnect() {
  if (client_ != nullptr) std::exchange(client_, nullptr)->close(Client::Closing::kNow);
  if (snapshot_)
    close_in_background(file_worker_, std::exchange(snapshot_, std::nullopt)->release_file());
  if (std::exchange(role_.link_up, false)) down_since_ms_ = clock_.monotonic_ms();
  stage_ = Stage::kIdle;
}

void PrimaryLink::break_off(std::string why) {
  if (why != last_error_)
    log::warning("The link to primary {}:{} is down: {}", address_.host, address_.port, why);
  last_error_ = std::move(why);
  disconnect();
  if (hand_over_) std::exchange(hand_over_, nullptr)(false);
}

void PrimaryLink::tick() {
  if (address_.host.empty() || stopped()) return;
  const int64_t now_ms = clock_.monotonic_ms();
  if (stage_ == Stage::kIdle) {
    if (now_ms >= connect_at_ms_) connect();
  } else if (stage_ == Stage::kLoading) {
    load();
  } else if (client_->waiting == Client::Waiting::kNo &&
             now_ms - heard_ms_ > settings_.replication.repl_timeout * 1000) {
    break_off("it has been silent for longer than repl-timeout");
  } else if (stage_ == Stage::kStreaming && now_ms - spoke_ms_ >= kLinkBeatMs) {
    acknowledge();
  }
}

// No tick runs during a load, so this sends the empty lines that keep the primary waiting.
void PrimaryLink::end_turn() {
  if (stage_ != Stage::kLoading || client_ == nullptr) return;
  const int64_t now_ms = clock_.monotonic_ms();
  if (now_ms - spoke_ms_ < kLinkBeatMs) return;
  spoke_ms_ = now_ms;
  client_->reply.raw("\n");
  client_->wake();
}

void PrimaryLink::connect() {
  heard_ms_ = clock_.monotonic_ms();
  connect_at_ms_ = heard_ms_ + kLinkBeatMs;
  const Result<Client*> client = host_.dial(address_.host, address_.port, *this);
  if (!client) return break_off(client.error().message);
  client_ = *client;
  stage_ = Stage::kHandshake;
  expected_.clear();

  const ReplicationSettings& settings = settings_.replication;
  if (!settings.masterauth.empty()) {
    settings.masteruser.empty()
        ? ask(Expected::kAuth, {"AUTH", settings.masterauth})
        : ask(Expected::kAuth, {"AUTH", settings.masteruser, settings.masterauth});
  }
  ask(Expected::kPong, {"PING"});
  int64_t port = settings.tls_replication ? settings_.tls.port : 0;
  if (port == 0) port = settings_.network.port;
  if (settings.replica_announce_port != 0) port = settings.replica_announce_port;
  ask(Expected::kAnything, {"REPLCONF", "listening-port", NumberText(port)});
  if (!settings.replica_announce_ip.empty())
    ask(Expected::kAnything, {"REPLCONF", "ip-address", settings.replica_announce_ip});
  ask(Expected::kAnything, {"REPLCONF", "capa", "eof", "capa", "psync2"});
  // Valkey sends field TTLs only to a replica that claims a version which has them.
  ask(Expected::kAnything, {"REPLCONF", "version", "9.0.0"});
}

void PrimaryLink::say(std::initializer_list<std::string_view> words) {
  append_command(client_->reply.buffer(), {words.begin(), words.size()});
  client_->wake();
  spoke_ms_ = clock_.monotonic_ms();
}

void PrimaryLink::ask(Expected expected, std::initializer_list<std::string_view> words) {
  say(words);
  expected_.push_back(expected);
}

void PrimaryLink::ask_for_stream() {
  const NumberText next(history_.offset() + 1);
  if (hand_over_) return ask(Expected::kPsync, {"PSYNC", history_.id(), next, "FAILOVER"});
  history_.recording() ? ask(Expected::kPsync, {"PSYNC", history_.id(), next})
                       : ask(Expected::kPsync, {"PSYNC", "?", "-1"});
}

size_t PrimaryLink::on_input(std::string_view input) {
  heard_ms_ = clock_.monotonic_ms();
  size_t consumed = 0;
  while (client_ != nullptr && client_->waiting == Client::Waiting::kNo) {
    const Result<size_t> taken = take(input.substr(consumed));
    if (!taken && !stopped()) break_off(taken.error().message);
    if (taken.value_or(0) == 0) break;
    consumed += *taken;
  }
  input_bytes_ += consumed;
  return consumed;
}

Result<size_t> PrimaryLink::take(std::string_view input) {
  // A script or a load that lets other clients in must not have its data changed under it.
  const bool is_interrupting = !script_status_.busy_error.empty() || load_status_.loading;
  if (stage_ == Stage::kLoading || (stage_ == Stage::kStreaming && is_interrupting)) {
    clients_.postpone(*client_);
    return 0;
  }
  if (stage_ == Stage::kStreaming) return take_stream(input);
  if (stage_ == Stage::kReceiving) {
    Result<size_t> taken = snapshot_->receive(input);
    if (taken && snapshot_->complete()) stage_ = Stage::kLoading;
    return taken;
  }

  const size_t end = input.find('\n');
  if (end == std::string_view::npos) {
    return input.size() > kLongestHandshakeLine ? fail("it does not speak Redis's protocol")
                                                : Result<size_t>(0);
  }
  std::string_view line = input.substr(0, std::min(end, kLongestHandshakeLine));
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (!line.empty()) COWBELL_TRY(take_answer(line));
  return end + 1;
}

Status PrimaryLink::take_answer(std::string_view line) {
  if (stage_ == Stage::kAwaitingSnapshot) {
    const DisklessLoad where = settings_.replication.repl_diskless_load;
    const bool in_memory = where == DisklessLoad::kSwapDb ||
                           (where == DisklessLoad::kOnEmptyDb && keyspace_.size() == 0);
    Result<SnapshotReceiver> receiver = SnapshotReceiver::begin(line, in_memory);
    COWBELL_TRY(receiver);
    snapshot_ = std::move(*receiver);
    stage_ = Stage::kReceiving;
    return {};
  }
  const Expected expected = expected_.front();
  expected_.pop_front();
  if (expected == Expected::kPsync) return take_psync_answer(line);
  // The rest of this error may repeat the password.
  if (expected == Expected::kAuth && line.starts_with('-')) {
    return fail(fmt::format("it refused masterauth with {}", line.substr(1, line.find(' ') - 1)));
  }
  if (expected == Expected::kPong && line.starts_with("-NOAUTH"))
    return fail("it wants a password, and masterauth is not set");
  if (!line.starts_with('+') && !line.starts_with('-'))
    return fail("it does not speak Redis's protocol");
  if (expected_.empty()) ask_for_stream();
  return {};
}

Status PrimaryLink::take_psync_answer(std::string_view line) {
  const std::vector<std::string> words = split_words(line).value_or(std::vector<std::string>());
  const bool names_id = words.size() > 1 && words[1].size() == History::kIdLength;
  if (line.starts_with("+CONTINUE") && history_.recording()) {
    if (names_id && words[1] != history_.id()) {
      history_.branch(words[1]);
      replicas_.drop_all("it has to learn the stream's new id");
    }
    log::notice("Going on with primary {}:{} from offset {}", address_.host, address_.port,
                history_.offset() + 1);
    begin_streaming();
  } else if (line.starts_with("+FULLRESYNC") && names_id && words.size() == 3 &&
             parse_int64(words[2]) >= 0) {
    offered_id_ = words[1];
    offered_offset_ = *parse_int64(words[2]);
    stage_ = Stage::kAwaitingSnapshot;
    log::notice("Taking a full sync from primary {}:{}", address_.host, address_.port);
  } else {
    return fail(fmt::format("it answered PSYNC with {}", line));
  }
  if (hand_over_) std::exchange(hand_over_, nullptr)(true);
  return {};
}

void PrimaryLink::load() {
  constexpr int kMostLoadDoublings = 8;
  const Result<rdb::Loaded> loaded =
      data_swap_.replace(*snapshot_, snapshot_->received_bytes(), [this] {
        history_.forget();
        replicas_.drop_all("this server's data is being replaced");
      });
  close_in_background(file_worker_, std::exchange(snapshot_, std::nullopt)->release_file());
  if (!loaded) {
    // Each attempt costs the primary a fork.
    connect_at_ms_ =
        clock_.monotonic_ms() + (kLinkBeatMs << std::min(failed_loads_++, kMostLoadDoublings));
    return break_off("its snapshot cannot be loaded: " + loaded.error().message);
  }
  failed_loads_ = 0;
  history_.adopt(offered_id_, offered_offset_, settings_.replication.repl_backlog_size);
  const int64_t database = parse_int64(loaded->find_aux("repl-stream-db").value_or("")).value_or(0);
  replicas_.set_database(
      static_cast<int>(std::clamp<int64_t>(database, 0, keyspace_.database_count() - 1)));
  log::notice("The full sync is done, with {} keys", loaded->keys);
  if (client_ == nullptr) return break_off("the connection was closed");
  begin_streaming();
  clients_.resume_postponed();
}

void PrimaryLink::begin_streaming() {
  stage_ = Stage::kStreaming;
  role_.link_up = true;
  heard_ms_ = clock_.monotonic_ms();
  last_error_.clear();
  client_->database = std::max(replicas_.database(), 0);
  applier_.reset();
  acknowledge();
}

Result<size_t> PrimaryLink::take_stream(std::string_view input) {
  const Result<StreamApplier::Progress> progress = applier_.apply(*client_, input);
  if (progress) {
    if (progress->wants_ack && client_ != nullptr) acknowledge();
    return progress->consumed;
  }
  break_off(progress.error().message + ". It stays down until REPLICAOF is given again");
  stage_ = Stage::kStopped;
  // Part of a transaction may have run, so only a full sync can be trusted now.
  history_.forget();
  replicas_.drop_all("this server has stopped following its primary");
  return Failure(progress.error());
}

void PrimaryLink::acknowledge() { say({"REPLCONF", "ACK", NumberText(history_.offset())}); }

std::string_view PrimaryLink::stage_name() const {
  if (stage_ == Stage::kIdle || stopped()) return "connect";
  return stage_ == Stage::kHandshake   ? "handshake"
         : stage_ == Stage::kStreaming ? "connected"
                                       : "sync";
}

void PrimaryLink::write_info(InfoText& text) const {
  const int64_t now_ms = clock_.monotonic_ms();
  const bool up = stage_ == Stage::kStreaming;
  const bool syncing = stage_name() == "sync";
  text.field("master_host", address_.host);
  text.field("master_port", address_.port);
  text.field("master_link_status", up ? "up" : "down");
  text.field("master_last_io_seconds_ago", up ? (now_ms - heard_ms_) / 1000 : -1);
  text.field("master_sync_in_progress", syncing ? 1 : 0);
  text.field("slave_read_repl_offset",
             history_.offset() + int64_t(up ? client_->link->input().size() : 0));
  text.field("slave_repl_offset", history_.offset());
  if (syncing) {
    text.field("master_sync_total_bytes", snapshot_ ? snapshot_->announced_size().value_or(0) : 0);
    text.field("master_sync_read_bytes", snapshot_ ? snapshot_->received_bytes() : 0);
    text.field("master_sync_last_io_seconds_ago", (now_ms - heard_ms_) / 1000);
  }
  if (up) return;
  text.field("master_link_down_since_seconds",
             down_since_ms_ ? (now_ms - *down_since_ms_) / 1000 : -1);
  text.field("master_link_stopped", stopped() ? 1 : 0);
  if (!last_error_.empty()) text.field("master_link_error", last_error_);
}

}  // namespace cowbell
