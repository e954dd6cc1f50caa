#include "server/net/session.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/clients.h"
#include "server/core/stats.h"
#include "server/core/status.h"
#include "server/net/sessions.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {

Session::Session(Sessions& owner, LinkFacts facts, LinkPeer* peer)
    : owner_(owner), parts_(owner.parts()), peer_(peer), facts_(std::move(facts)) {
  client_.link = this;
  if (peer != nullptr) client_.kind = Client::Kind::kPrimary;
}

Session::~Session() { parts_.clients.adjust_buffer_bytes(counted_bytes_, 0); }

void Session::connect_here(std::unique_ptr<Connection> connection) {
  remote_.reset();
  connection_ = std::move(connection);
  connection_->watch(owner_.poller(), *this);
}

void Session::connect_on(IoThreadHandle& thread, std::unique_ptr<Connection> connection) {
  remote_.emplace(thread, std::move(connection), client_.id);
}

void Session::wake() {
  if (!std::exchange(listed_, true)) owner_.list(*this);
}

void Session::on_ready(uint32_t events) {
  if (running_) return;
  const Connection::Readiness readiness = connection_->take_events(events);
  if (readiness == Connection::Readiness::kBroken) client_.close(Client::Closing::kNow);
  if (readiness == Connection::Readiness::kInput) receive();
  wake();
}

void Session::on_report(InputBatch& batch, IoReport& report) {
  using enum IoReport::Kind;
  if (report.kind == kInput) {
    take_input(batch, report);
  } else if (report.kind == kFailed) {
    client_.close(Client::Closing::kNow);
  } else {
    remote_->take_progress(report);
    count_remote_output();
    if (report.kind == kEnded) input_ended_ = true;
    if (report.kind == kReturned) connect_here(std::move(report.connection));
  }
  wake();
}

// A client with nothing left over reads into a shared buffer, which is still in the CPU's cache,
// and so holds no input buffer of its own between requests.
void Session::receive() {
  const Sessions::Loan workspace = owner_.borrow();
  const bool borrowed = input_.empty();
  if (borrowed) std::swap(input_, workspace->input);
  const Transfer transfer = connection_->read(input_.reserve(Connection::kReadBytes));
  if (transfer.outcome == Transfer::Outcome::kDone) {
    input_.commit(transfer.bytes);
    count_input(transfer.bytes);
    serve(workspace->words);
  } else if (transfer.outcome == Transfer::Outcome::kEnded) {
    input_ended_ = true;
  } else if (transfer.outcome == Transfer::Outcome::kFailed) {
    client_.close(Client::Closing::kNow);
  }
  if (borrowed) {
    std::swap(input_, workspace->input);
    input_.append(workspace->input.view());
    workspace->input.clear();
  }
  check_limits();
}

void Session::take_input(InputBatch& batch, const IoReport& report) {
  count_input(report.bytes.size());
  ++parts_.stats.threaded_reads;
  if (client_.closing != Client::Closing::kNo) return;
  if (running_) {
    late_input_.append(report.bytes);
    return check_limits();
  }
  size_t consumed = 0;
  // With nothing left over these bytes begin a request, so the I/O thread has parsed them rightly,
  // but for the tighter limits before AUTH.
  if (input_.empty() && client_.authenticated) {
    limit_reply();
    running_ = true;
    consumed = owner_.runner().run_parsed(client_, batch, report);
    running_ = false;
  }
  if (consumed < report.bytes.size() || !late_input_.empty()) {
    input_.append(report.bytes.substr(consumed));
    serve(owner_.borrow()->words);
  }
  check_limits();
}

void Session::count_input(size_t bytes) {
  ++parts_.stats.reads;
  parts_.stats.net_input_bytes += bytes;
  client_.input_bytes += bytes;
  client_.active_unix_ms = parts_.keyspace.now_ms();
}

void Session::resume() {
  if (!unfinished_ || running_ || !can_run(client_)) return;
  serve(owner_.borrow()->words);
  check_limits();
}

void Session::limit_reply() {
  const int64_t hard = output_limit().hard_bytes;
  client_.reply.set_limit(hard != 0 ? hard : owner_.largest_reply());
}

void Session::serve(std::vector<std::string_view>& words) {
  running_ = true;
  if (peer_ == nullptr) {
    limit_reply();
    do {
      if (!late_input_.empty()) input_.append(std::exchange(late_input_, {}).view());
      owner_.runner().run(client_, input_, reader_, words);
    } while (!late_input_.empty());
  } else if (can_run(client_)) {
    input_.consume(peer_->on_input(input_.view()));
  }
  running_ = false;
  unfinished_ = !input_.empty() && client_.waiting != Client::Waiting::kNo;
  if (client_.closing != Client::Closing::kNo) input_.clear();
}

const OutputLimit& Session::output_limit() const {
  const NetworkSettings& settings = parts_.settings.network;
  if (client_.kind == Client::Kind::kReplica) return Sessions::kLimitedByReplication;
  return client_.subscriptions != 0 ? settings.pubsub_output_limit : settings.normal_output_limit;
}

void Session::check_limits() {
  constexpr size_t kUnauthenticatedBytes = size_t{1} << 20;
  const size_t input_limit = client_.authenticated
                                 ? parts_.settings.network.client_query_buffer_limit
                                 : kUnauthenticatedBytes;
  if (peer_ == nullptr && input_.size() + late_input_.size() + client_.queued_bytes > input_limit) {
    log::warning("Closing {}: its requests are over client-query-buffer-limit", facts_.address);
    ++parts_.stats.query_buffer_disconnections;
    drop();
  }
  const size_t hard = client_.authenticated ? output_limit().hard_bytes : kUnauthenticatedBytes;
  if (client_.reply.overflowed() || (hard != 0 && client_.output_bytes() > hard)) drop_for_output();
  if (hard != 0) client_.reply.set_limit(hard);
  recount();
}

void Session::drop_for_output() {
  if (client_.closing == Client::Closing::kNow) return;
  log::warning("Closing {}: its replies are over client-output-buffer-limit", facts_.address);
  ++parts_.stats.output_buffer_disconnections;
  drop();
}

void Session::drop() {
  client_.close(Client::Closing::kNow);
  if (running_) return;
  input_ = Buffer();
  client_.reply.buffer() = Buffer();
  released_ = marked_ = 0;
  recount();
}

void Session::recount() {
  const bool counts =
      client_.kind == Client::Kind::kNormal && client_.closing != Client::Closing::kNow;
  const size_t bytes = counts ? client_.buffer_bytes() : 0;
  const size_t before = std::exchange(counted_bytes_, bytes);
  if (bytes == before) return;
  parts_.clients.adjust_buffer_bytes(before, bytes);
  if (bytes > before) owner_.keep_within_budget();
}

void Session::release_output() {
  const WriteLog& log = parts_.write_log;
  const size_t size = client_.reply.buffer().size();
  const uint64_t needed = log.holds_readers ? log.appended : client_.log_position;
  if (log.acknowledged >= needed) {
    released_ = marked_ = size;
  } else if (log.acknowledged >= mark_position_ || marked_ == released_) {
    released_ = std::exchange(marked_, size);
    mark_position_ = needed;
  }
}

void Session::send() {
  Buffer& output = client_.reply.buffer();
  size_t sent = 0;
  if (remote_) {
    // Replication paces itself by what is left in a replica's buffer, and a write should reach the
    // replica's socket before its reply reaches the client's.
    if (client_.kind == Client::Kind::kReplica) remote_->ask_back();
    if (released_ == 0 || !remote_->has_room()) return;
    sent = released_;
    remote_->send(output, sent);
    ++parts_.stats.writes;
    ++parts_.stats.threaded_writes;
    count_remote_output();
  } else {
    const Connection::Written written = connection_->write(output.view().substr(0, released_));
    if (written.failed) client_.close(Client::Closing::kNow);
    sent = written.bytes;
    output.consume(sent);
    parts_.stats.writes += written.calls;
    count_output(sent);
  }
  released_ -= sent;
  marked_ -= sent;
}

void Session::count_output(size_t bytes) {
  if (bytes == 0) return;
  parts_.stats.net_output_bytes += bytes;
  client_.active_unix_ms = parts_.keyspace.now_ms();
}

// The figure falls back if small replies turn out not to have fitted into the socket.
void Session::count_remote_output() {
  const uint64_t sent = std::max(remote_->sent_bytes(), counted_remote_output_);
  count_output(sent - std::exchange(counted_remote_output_, sent));
}

Session::AfterFlush Session::flush() {
  constexpr size_t kLargestKept = size_t{256} << 10;
  // The command that is running will be followed by a flush.
  if (running_) return AfterFlush::kHeld;
  Buffer& output = client_.reply.buffer();
  // What a push left after it overflowed is not whole.
  if (client_.reply.overflowed()) drop_for_output();
  if (client_.closing != Client::Closing::kNow) {
    release_output();
    send();
    if (output.capacity() > kLargestKept && client_.kind == Client::Kind::kNormal) output.trim();
    if (input_.capacity() > kLargestKept && input_.empty()) input_.trim();
    check_limits();
  }
  if (client_.closing == Client::Closing::kNow) return AfterFlush::kClose;
  if (unfinished_ && can_run(client_)) return AfterFlush::kRunnable;
  if (input_ended_ && client_.waiting == Client::Waiting::kBlocked) return AfterFlush::kClose;
  if (output.empty()) {
    const bool done = input_ended_ && client_.waiting == Client::Waiting::kNo;
    if ((done || client_.closing == Client::Closing::kAfterReply) &&
        (!remote_ || remote_->confirm_written())) {
      return AfterFlush::kClose;
    }
    if (std::exchange(turn_when_drained_, false)) owner_.ask_for_turn();
  }
  // A primary whose commands have to wait is slowed by TCP instead of filling memory.
  if (connection_)
    connection_->update_interest(!input_ended_ && !(peer_ != nullptr && unfinished_));
  return released_ < output.size() ? AfterFlush::kHeld : AfterFlush::kIdle;
}

void Session::inspect(int64_t now_ms) {
  constexpr int64_t kQuietMs = 2000;
  const int64_t idle_ms = now_ms - client_.active_unix_ms;
  const int64_t timeout = parts_.settings.network.timeout;
  Buffer& output = client_.reply.buffer();
  if (timeout != 0 && idle_ms > timeout * 1000 && client_.kind == Client::Kind::kNormal &&
      client_.waiting == Client::Waiting::kNo && client_.subscriptions == 0 &&
      !client_.is_monitor && released_ == output.size()) {
    log::verbose("Closing {}: idle for longer than timeout", facts_.address);
    return drop();
  }

  const OutputLimit& limit = output_limit();
  if (limit.soft_bytes == 0 || client_.output_bytes() < size_t(limit.soft_bytes)) {
    over_soft_limit_since_ms_ = 0;
  } else if (over_soft_limit_since_ms_ == 0) {
    over_soft_limit_since_ms_ = now_ms;
  } else if (now_ms - over_soft_limit_since_ms_ > limit.soft_seconds * 1000) {
    return drop_for_output();
  }
  if (idle_ms > kQuietMs || client_.kind == Client::Kind::kReplica) {
    input_.trim();
    output.trim();
    recount();
  }
}

}  // namespace cowbell
