#include "server/features/replication/primary_link.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/clients.h"
#include "server/core/hooks.h"
#include "server/core/host.h"
#include "server/core/info.h"
#include "server/core/status.h"
#include "server/features/persistence/data_swap.h"
#include "server/features/persistence/persistence.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr int64_t kLinkBeatMs = 1000;
constexpr int64_t kLongestLogStallMs = 10'000;
// A link that stays up for this long has recovered, and its next failure counts as the first.
constexpr int64_t kSettledLinkMs = 600'000;
constexpr size_t kLongestHandshakeLine = 4096;

}  // namespace

PrimaryLink::PrimaryLink(const Clock& clock, Host& host, const Settings& settings,
                         Keyspace& keyspace, const WriteLog& write_log,
                         const LoadStatus& load_status, const ScriptStatus& script_status,
                         RoleStatus& role, Clients& clients, Hooks& hooks, History& history,
                         Replicas& replicas, StreamApplier& applier, Persistence& persistence,
                         DataSwap& data_swap)
    : clock_(clock),
      host_(host),
      settings_(settings),
      keyspace_(keyspace),
      write_log_(write_log),
      load_status_(load_status),
      script_status_(script_status),
      role_(role),
      clients_(clients),
      history_(history),
      replicas_(replicas),
      applier_(applier),
      persistence_(persistence),
      data_swap_(data_swap) {
  hooks.client_gone.add([this](Client& client) {
    if (&client != client_) return;
    client_ = nullptr;
    // A snapshot that has arrived whole is worth loading even so.
    if (!has_whole_snapshot())
      break_off(stage_ == Stage::kHandshake ? "it cannot be reached" : "the connection was closed");
  });
  hooks.data_replaced.add([this] {
    if (stage_ != Stage::kIdle && stage_ != Stage::kLoading && !stopped())
      break_off("this server's data has been reloaded");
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
  failed_syncs_ = 0;
  connect_at_ms_ = 0;
  copies_up_to_.reset();
}

void PrimaryLink::copy_from(const PrimaryAddress& replica, int64_t least_offset) {
  follow(replica);
  copies_up_to_ = least_offset;
}

void PrimaryLink::disconnect() {
  if (client_ != nullptr) std::exchange(client_, nullptr)->close(Client::Closing::kNow);
  receiver_.reset();
  snapshot_.reset();
  if (std::exchange(keeps_old_data_, false)) data_swap_.stop_keeping();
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

// Each attempt costs the primary a fork.
void PrimaryLink::fail_sync(std::string why) {
  constexpr int kMostDoublings = 8;
  connect_at_ms_ =
      clock_.monotonic_ms() + (kLinkBeatMs << std::min(failed_syncs_++, kMostDoublings));
  break_off(std::move(why));
}

// A replica that cannot store what it is sent must not look fit to be promoted.
std::optional<std::string> PrimaryLink::why_not_following() {
  const int64_t now_ms = clock_.monotonic_ms();
  if (!write_log_.full) log_had_room_ms_ = now_ms;
  if (const std::optional<std::string> why = persistence_.why_not_storing())
    return "this server cannot store its data: " + *why;
  if (now_ms - log_had_room_ms_ > kLongestLogStallMs) return "this server's disk takes no writes";
  return std::nullopt;
}

void PrimaryLink::tick() {
  const std::optional<std::string> obstacle = why_not_following();
  if (address_.host.empty() || stopped()) return;
  if (obstacle && (stage_ == Stage::kIdle || stage_ >= Stage::kStoring))
    return break_off(*obstacle);
  const int64_t now_ms = clock_.monotonic_ms();
  if (stage_ == Stage::kIdle) {
    if (now_ms >= connect_at_ms_ && !persistence_.files_are_behind()) connect();
  } else if (!has_whole_snapshot() && client_->waiting == Client::Waiting::kNo &&
             now_ms - heard_ms_ > settings_.replication.repl_timeout * 1000) {
    break_off("it has been silent for longer than repl-timeout");
  } else if (stage_ == Stage::kStreaming) {
    if (now_ms - spoke_ms_ >= kLinkBeatMs) acknowledge();
    if (now_ms - up_since_ms_ > kSettledLinkMs) failed_syncs_ = 0;
  } else if (stage_ >= Stage::kAwaitingSnapshot && stage_ <= Stage::kReceived) {
    advance_sync();
  }
}

void PrimaryLink::advance_sync() {
  const std::optional<Status> kept = keeps_old_data_ ? data_swap_.keep_old_data() : Status();
  if (kept && !*kept) return fail_sync(kept->error().message);
  const std::optional<Status> written =
      stage_ == Stage::kReceived ? snapshot_->outcome() : std::nullopt;
  if (written && !*written)
    return fail_sync("its snapshot cannot be stored: " + written->error().message);
  if (kept && written) load();
}

void PrimaryLink::end_turn() {
  if (stage_ == Stage::kStreaming && client_ != nullptr && script_status_.busy_error.empty() &&
      synced_.follow(history_.offset(), write_log_)) {
    acknowledge();
  }
  if (stage_ == Stage::kStoring && !persistence_.files_are_behind()) {
    if (client_ == nullptr) return break_off("the connection was closed");
    begin_streaming();
    clients_.resume_postponed();
  } else if (stage_ == Stage::kReceiving && client_->waiting == Client::Waiting::kPostponed &&
             !snapshot_->is_congested()) {
    heard_ms_ = clock_.monotonic_ms();
    clients_.resume_postponed();
  }
  // Empty lines keep the primary from timing this server out.
  if (!has_whole_snapshot() || client_ == nullptr) return;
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
  if (!client && client.error().code == EINPROGRESS) {  // Its name is being looked up.
    connect_at_ms_ = 0;
    return;
  }
  if (!client) return break_off(client.error().message);
  client_ = *client;
  stage_ = Stage::kHandshake;
  expected_.clear();

  const ReplicationSettings& settings = settings_.replication;
  if (!settings.masterauth.empty()) {
    settings.masteruser.empty()
        ? ask(Expected::kAuth, {"AUTH", settings.masterauth})
        : ask(Expected::kAuth, {"AUTH", settings.masteruser, settings.masterauth});
  } else if (copies_up_to_ && !settings_.security.requirepass.empty()) {
    // A primary seldom has masterauth, and its replica knows this password already.
    ask(Expected::kAnything, {"AUTH", settings_.security.requirepass});
  }
  ask(Expected::kPong, {"PING"});
  int64_t port = settings.tls_replication ? settings_.tls.port : 0;
  if (port == 0) port = settings_.network.port;
  if (settings.replica_announce_port != 0) port = settings.replica_announce_port;
  ask(Expected::kAnything, {"REPLCONF", "listening-port", NumberText(port)});
  if (!settings.replica_announce_ip.empty())
    ask(Expected::kAnything, {"REPLCONF", "ip-address", settings.replica_announce_ip});
  // Only Cowbell knows the last of these. The others ignore it.
  ask(Expected::kRole, {"REPLCONF", "capa", "eof", "capa", "psync2", "capa", "role"});
  if (copies_up_to_) ask(Expected::kAnything, {"REPLCONF", "recovering-primary", "1"});
  // Valkey sends field TTLs only to a replica that claims a version which has them. Its format
  // lacks parts of a stream, so the capability takes that back for a Cowbell primary.
  ask(Expected::kAnything, {"REPLCONF", "version", "9.0.0", "capa", "cowbell"});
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
    if (!taken && stage_ == Stage::kReceiving) {
      fail_sync("its snapshot cannot be stored: " + taken.error().message);
    } else if (!taken && client_ != nullptr) {
      break_off(taken.error().message);
    }
    if (taken.value_or(0) == 0) break;
    consumed += *taken;
  }
  input_bytes_ += consumed;
  return consumed;
}

Result<size_t> PrimaryLink::take(std::string_view input) {
  // A script or a load that lets other clients in must not have its data changed under it.
  const bool is_interrupting = !script_status_.busy_error.empty() || load_status_.loading;
  if (has_whole_snapshot() || (stage_ == Stage::kStreaming && is_interrupting) ||
      (stage_ == Stage::kReceiving && snapshot_->is_congested())) {
    clients_.postpone(*client_);
    return 0;
  }
  if (stage_ == Stage::kStreaming) return take_stream(input);
  if (stage_ == Stage::kReceiving) {
    Result<size_t> taken = receiver_->receive(input, *snapshot_);
    if (taken && receiver_->complete()) {
      snapshot_->finish();
      stage_ = Stage::kReceived;
    }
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
    Result<SnapshotReceiver> receiver = SnapshotReceiver::begin(line);
    COWBELL_TRY(receiver);
    receiver_ = std::move(*receiver);
    snapshot_ = persistence_.receive_snapshot(in_memory);
    stage_ = Stage::kReceiving;
    return {};
  }
  const Expected expected = expected_.front();
  expected_.pop_front();
  if (expected == Expected::kPsync) return take_psync_answer(line);
  if (expected == Expected::kRole) source_is_replica_ = line == "+REPLICA";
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
    if (copies_up_to_ && offered_offset_ < *copies_up_to_) return fail("it has lost them too");
    // Any other stream may lack writes that only this server still has. An AOF records no offset,
    // but only a replica can go back within one stream.
    const bool continues =
        history_.recording() ? offered_id_ == history_.id() && offered_offset_ >= history_.offset()
                             : offered_id_ == persistence_.followed_id() && !source_is_replica_;
    keeps_old_data_ = !continues && persistence_.stores();
    stage_ = Stage::kAwaitingSnapshot;
    log::notice("Taking a full sync from primary {}:{}", address_.host, address_.port);
  } else {
    return fail(fmt::format("it answered PSYNC with {}", line));
  }
  if (hand_over_) std::exchange(hand_over_, nullptr)(true);
  return {};
}

void PrimaryLink::load() {
  stage_ = Stage::kLoading;
  if (std::exchange(keeps_old_data_, false)) data_swap_.stop_keeping();
  const Result<rdb::Loaded> loaded = data_swap_.replace(*snapshot_);
  snapshot_.reset();
  if (!loaded) return fail_sync("its snapshot cannot be loaded: " + loaded.error().message);
  history_.adopt(offered_id_, offered_offset_, settings_.replication.repl_backlog_size);
  const int64_t database = parse_int64(loaded->find_aux("repl-stream-db").value_or("")).value_or(0);
  replicas_.set_database(
      static_cast<int>(std::clamp<int64_t>(database, 0, keyspace_.database_count() - 1)));
  replicas_.publish_offset();
  log::notice("The full sync is done, with {} keys", loaded->keys);
  stage_ = Stage::kStoring;
}

void PrimaryLink::begin_streaming() {
  synced_ = {};
  stage_ = Stage::kStreaming;
  role_.link_up = true;
  up_since_ms_ = heard_ms_ = clock_.monotonic_ms();
  receiver_.reset();
  persistence_.set_followed_id(history_.id());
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
  if (progress.error().code == ESTALE) {
    fail_sync(progress.error().message + ". The data has drifted, so a full sync follows");
  } else {
    break_off(progress.error().message + ". It stays down until REPLICAOF is given again");
    stage_ = Stage::kStopped;
  }
  // Part of a transaction may have run, so only a full sync can be trusted now.
  history_.forget();
  replicas_.drop_all("this server has stopped following its primary");
  return Failure(progress.error());
}

void PrimaryLink::acknowledge() {
  const NumberText applied(history_.offset());
  if (synced_.offset() < 0) return say({"REPLCONF", "ACK", applied});
  say({"REPLCONF", "ACK", applied, "FACK", NumberText(synced_.offset())});
}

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
    text.field("master_sync_total_bytes", receiver_ ? receiver_->announced_size().value_or(0) : 0);
    text.field("master_sync_read_bytes", receiver_ ? receiver_->received_bytes() : 0);
    text.field("master_sync_last_io_seconds_ago", (now_ms - heard_ms_) / 1000);
  }
  if (up) return;
  text.field("master_link_down_since_seconds",
             down_since_ms_ ? (now_ms - *down_since_ms_) / 1000 : -1);
  text.field("master_link_stopped", stopped() ? 1 : 0);
  if (!last_error_.empty()) text.field("master_link_error", last_error_);
}

}  // namespace cowbell
