#include "server/features/replication/replicas.h"

#include <algorithm>

#include "common/clock.h"
#include "common/log.h"
#include "common/numbers.h"
#include "server/config/settings.h"
#include "server/core/hooks.h"
#include "server/core/stats.h"
#include "server/core/status.h"

namespace cowbell {

std::string Replica::host() const {
  if (!announced_host.empty()) return announced_host;
  const std::string& address = client->link->facts().address;
  const size_t bracket = address.starts_with('[') ? 1 : 0;
  return address.substr(bracket, address.rfind(':') - 2 * bracket);
}

Replicas::Replicas(const Clock& clock, const Settings& settings, const RoleStatus& role,
                   StreamStatus& stream_status, ServerStats& server_stats, Hooks& hooks,
                   History& history)
    : clock_(clock),
      settings_(settings),
      role_(role),
      stream_status_(stream_status),
      server_stats_(server_stats),
      history_(history) {
  hooks.client_gone.add([this](Client& client) { forget(client); });
  hooks.stats_reset.add([this] { stats_ = {}; });
}

Replica& Replicas::of(Client& client) {
  Replica& replica = by_client_[&client];
  replica.client = &client;
  return replica;
}

void Replicas::forget(Client& client) {
  const auto node = by_client_.extract(&client);
  if (!node.empty() && std::erase(following_, &node.mapped()) != 0) {
    log::notice("Replica {} has gone", node.mapped().name());
  }
}

void Replicas::follow(Replica& replica, Replica::Stage stage) {
  replica.client->kind = Client::Kind::kReplica;
  replica.client->reply.set_limit(SIZE_MAX);
  replica.stage = stage;
  replica.heard_ms = clock_.monotonic_ms();
  following_.push_back(&replica);
}

bool Replicas::try_to_continue(Replica& replica, std::string_view id, int64_t next) {
  if (!history_.leads_to(id, next) || !history_.holds(next)) {
    stats_.partial_denied += id == "?" ? 0 : 1;
    if (history_.leads_to(id, next) && next < history_.first_offset()) {
      left_behind(replica, "its place has left the backlog");
    }
    return false;
  }
  follow(replica, Replica::Stage::kOnline);
  Reply& reply = replica.client->reply;
  reply.status(replica.takes_new_id ? "CONTINUE " + history_.id() : "CONTINUE");
  begin_stream(replica, next);
  ++stats_.partial;
  log::notice("Replica {} goes on from offset {}", replica.name(), next);
  return true;
}

void Replicas::await_full_sync(Replica& replica) {
  follow(replica, Replica::Stage::kAwaitingFork);
  replica.not_before_ms = streaks_.next_sync_ms(replica.name());
  ++stats_.full;
  log::notice("Replica {} needs a full sync", replica.name());
}

void Replicas::begin_stream(Replica& replica, int64_t next) {
  if (replica.wants_only_snapshot) return;
  replica.next = next;
  for (const Replica* other : following_) next = std::min(next, other->next);
  history_.keep_from(next);
}

void Replicas::snapshot_sent(Replica& replica, bool needs_ack) {
  replica.stage = Replica::Stage::kAwaitingAck;
  replica.heard_ms = clock_.monotonic_ms();
  log::notice("Replica {} has been sent its snapshot", replica.name());
  if (replica.wants_only_snapshot) {
    replica.client->close(Client::Closing::kAfterReply);
  } else if (!needs_ack) {
    acknowledge(replica, 0);
  }
}

void Replicas::acknowledge(Replica& replica, int64_t offset) {
  replica.acknowledged = std::max(replica.acknowledged, offset);
  replica.heard_ms = clock_.monotonic_ms();
  if (replica.stage == Replica::Stage::kAwaitingAck) replica.stage = Replica::Stage::kOnline;
}

void Replicas::drop(Replica& replica, std::string_view why) {
  if (replica.client->closing != Client::Closing::kNow)
    log::warning("Dropping replica {}: {}", replica.name(), why);
  replica.client->close(Client::Closing::kNow);
  replica.next = INT64_MAX;
}

void Replicas::drop_all(std::string_view why) {
  for (Replica* replica : following_) drop(*replica, why);
}

void Replicas::append(int first_database, int last_database, std::string_view bytes) {
  if (std::exchange(database_, last_database) != first_database) {
    Buffer select;
    append_command(select,
                   std::array<std::string_view, 2>{"SELECT", NumberText(int64_t{first_database})});
    send(select.view());
  }
  send(bytes);
}

void Replicas::send(std::string_view bytes) {
  history_.append(bytes);
  publish_offset();
  bytes_this_turn_ += bytes.size();
}

void Replicas::publish_offset() { stream_status_.offset = history_.offset(); }

size_t Replicas::count_synced(int64_t offset) const {
  return std::count_if(following_.begin(), following_.end(), [&](const Replica* replica) {
    return replica->stage == Replica::Stage::kOnline && replica->synced >= offset;
  });
}

size_t Replicas::count_reaching(int64_t offset) const {
  return std::count_if(following_.begin(), following_.end(), [&](const Replica* replica) {
    return replica->stage == Replica::Stage::kOnline && replica->acknowledged >= offset;
  });
}

size_t Replicas::count_good() const {
  const int64_t now_ms = clock_.monotonic_ms();
  return std::count_if(following_.begin(), following_.end(), [&](const Replica* replica) {
    return replica->is_online() &&
           (now_ms - replica->heard_ms) / 1000 <= settings_.replication.min_replicas_max_lag;
  });
}

void Replicas::feed(Replica& replica, size_t most_bytes) {
  if (replica.stage != Replica::Stage::kOnline || replica.next > history_.offset()) return;
  Buffer& output = replica.client->reply.buffer();
  while (output.size() < most_bytes && replica.next <= history_.offset()) {
    const std::string_view piece = history_.piece_from(replica.next);
    output.append(piece);
    replica.next += int64_t(piece.size());
    stats_.output_bytes += piece.size();
    replica.client->wake();
  }
  if (replica.next <= history_.offset()) replica.client->link->turn_when_drained();
}

void Replicas::keep_within_limit(Replica& replica) {
  if (replica.next == INT64_MAX) return;
  const OutputLimit& limit = settings_.network.replica_output_limit;
  const bool online = replica.stage == Replica::Stage::kOnline;
  const int64_t behind = history_.offset() + 1 - replica.next +
                         int64_t(online ? replica.client->reply.buffer().size() : 0);
  // A limit below the backlog's size would refuse what a partial sync has just been given.
  bool over = limit.hard_bytes != 0 &&
              behind > std::max(limit.hard_bytes, settings_.replication.repl_backlog_size);
  if (limit.soft_bytes != 0 && behind > limit.soft_bytes) {
    const int64_t now_ms = clock_.monotonic_ms();
    if (replica.over_soft_limit_since_ms == 0) replica.over_soft_limit_since_ms = now_ms;
    over |= now_ms - replica.over_soft_limit_since_ms > limit.soft_seconds * 1000;
  } else {
    replica.over_soft_limit_since_ms = 0;
  }
  if (!over) return;
  ++server_stats_.output_buffer_disconnections;
  drop(replica, "its stream is over client-output-buffer-limit");
  // One that is online will ask to go on, and be counted then.
  if (!online) left_behind(replica, "its buffer overflowed during a sync");
}

void Replicas::end_turn() {
  // A connection's own copy is small, but enough to gain on the writes of a busy turn.
  const size_t most_bytes =
      std::clamp(2 * std::exchange(bytes_this_turn_, 0), size_t{256} << 10, size_t{4} << 20);
  const Settings& settings = settings_;
  size_t buffer_bytes = 0;
  int64_t earliest = INT64_MAX;
  for (Replica* replica : following_) {
    if (replica->client->closing != Client::Closing::kNo) replica->next = INT64_MAX;
    feed(*replica, most_bytes);
    keep_within_limit(*replica);
    buffer_bytes += replica->client->reply.buffer().size();
    earliest = std::min(earliest, replica->next);
  }
  history_.keep_from(earliest);
  const int64_t beyond_backlog =
      history_.first_offset() - std::min(earliest, history_.first_offset());
  stream_status_.buffer_bytes = buffer_bytes + beyond_backlog;
  stream_status_.backlog_bytes = history_.backlog_length();
  if (settings.replication.min_replicas_to_write == 0 && !stream_status_.too_few_replicas) return;
  stream_status_.too_few_replicas =
      !role_.is_replica && settings.replication.min_replicas_max_lag != 0 &&
      int64_t(count_good()) < settings.replication.min_replicas_to_write;
}

void Replicas::left_behind(const Replica& replica, std::string_view why) {
  constexpr int64_t kSecondsOfWrites = 60;
  const int times = streaks_.note(replica.name(), clock_.monotonic_ms());
  if (times < 2) return;
  const int64_t wanted = bytes_per_second_ * kSecondsOfWrites;
  const Settings& settings = settings_;
  log::warning(
      "Full-sync loop: replica {} was left behind {} times in a row, now because {}. Its syncs are "
      "being spaced out. At {} a second, try repl-backlog-size {}mb and a replica "
      "client-output-buffer-limit of {}mb",
      replica.name(), times, why, human_bytes(bytes_per_second_),
      (std::max(wanted, 2 * settings.replication.repl_backlog_size) >> 20) + 1,
      (std::max(wanted, 2 * settings.network.replica_output_limit.hard_bytes) >> 20) + 1);
}

void Replicas::tick() {
  const int64_t now_ms = clock_.monotonic_ms();
  if (now_ms - second_began_ms_ < 1000) return;
  const int64_t written = std::max<int64_t>(history_.offset() - second_began_offset_, 0);
  bytes_per_second_ = written * 1000 / (now_ms - second_began_ms_);
  const int64_t last_check_ms = std::exchange(second_began_ms_, now_ms);
  second_began_offset_ = history_.offset();

  for (Replica* replica : following_) {
    // One that is loading its snapshot sends no ACKs, only empty lines.
    const uint64_t input = replica->client->input_bytes;
    if (std::exchange(replica->input_bytes_at_check, input) != input && replica->is_online() &&
        replica->heard_ms <= last_check_ms) {
      replica->heard_ms = now_ms;
    }
    if (replica->stage <= Replica::Stage::kAwaitingFile) {
      // An empty line keeps it from giving up.
      replica->client->reply.raw("\n");
      replica->client->wake();
    } else if ((replica->sent_psync || !replica->is_online()) &&
               now_ms - replica->heard_ms > settings_.replication.repl_timeout * 1000) {
      drop(*replica, "it has been silent for longer than repl-timeout");
    }
  }
}

}  // namespace cowbell
