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
  for (const std::string_view part : history_.bytes_from(next)) reply.buffer().append(part);
  stats_.output_bytes += history_.offset() + 1 - next;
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
  if (replica.stage != Replica::Stage::kAwaitingAck) return;
  replica.stage = Replica::Stage::kOnline;
  Buffer& output = replica.client->reply.buffer();
  Buffer stream = std::move(replica.since_fork);
  stats_.output_bytes += stream.size();
  if (output.empty()) {
    output = std::move(stream);
  } else {
    output.append(stream.view());
  }
  replica.client->wake();
}

void Replicas::drop(Replica& replica, std::string_view why) {
  if (replica.client->closing != Client::Closing::kNow)
    log::warning("Dropping replica {}: {}", replica.name(), why);
  replica.client->close(Client::Closing::kNow);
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
  for (Replica* replica : following_) {
    if (replica->client->closing != Client::Closing::kNo || replica->wants_only_snapshot) continue;
    if (replica->stage == Replica::Stage::kOnline) {
      replica->client->reply.buffer().append(bytes);
      replica->client->wake();
      stats_.output_bytes += bytes.size();
    } else if (replica->stage != Replica::Stage::kAwaitingFork) {
      replica->since_fork.append(bytes);
    }
  }
}

void Replicas::publish_offset() { stream_status_.offset = history_.offset(); }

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

void Replicas::keep_within_limits() {
  const Settings& settings = settings_;
  size_t buffer_bytes = 0;
  for (Replica* replica : following_) {
    const OutputLimit& limit = settings.network.replica_output_limit;
    const size_t unsent = replica->client->reply.buffer().size();
    buffer_bytes += unsent + replica->since_fork.size();
    const auto behind =
        int64_t(replica->stage == Replica::Stage::kOnline ? unsent : replica->since_fork.size());
    // A limit below the backlog's size would refuse what a partial sync has just been given.
    bool over = limit.hard_bytes != 0 &&
                behind > std::max(limit.hard_bytes, settings.replication.repl_backlog_size);
    if (limit.soft_bytes != 0 && behind > limit.soft_bytes) {
      const int64_t now_ms = clock_.monotonic_ms();
      if (replica->over_soft_limit_since_ms == 0) replica->over_soft_limit_since_ms = now_ms;
      over |= now_ms - replica->over_soft_limit_since_ms > limit.soft_seconds * 1000;
    } else {
      replica->over_soft_limit_since_ms = 0;
    }
    if (!over || replica->client->closing == Client::Closing::kNow) continue;
    ++server_stats_.output_buffer_disconnections;
    drop(*replica, "its stream is over client-output-buffer-limit");
    // One that is online will ask to go on, and be counted then.
    if (replica->stage != Replica::Stage::kOnline)
      left_behind(*replica, "its buffer overflowed during a sync");
  }
  stream_status_.buffer_bytes = buffer_bytes;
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
  second_began_ms_ = now_ms;
  second_began_offset_ = history_.offset();

  for (Replica* replica : following_) {
    // One that is loading its snapshot sends only empty lines.
    if (std::exchange(replica->client->has_spoken, false) && replica->is_online())
      replica->heard_ms = std::max(replica->heard_ms, now_ms - 999);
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
