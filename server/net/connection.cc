#include "server/net/connection.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "common/log.h"
#include "server/config/settings.h"
#include "server/core/clients.h"
#include "server/core/dispatcher.h"
#include "server/core/shutdown.h"
#include "server/core/stats.h"
#include "server/core/status.h"
#include "server/net/connections.h"
#include "server/store/keyspace/keyspace.h"

namespace cowbell {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;
constexpr size_t kRequestsPerBatch = 32;

}  // namespace

Connection::Connection(Connections& owner, std::unique_ptr<Transport> transport, LinkFacts facts,
                       LinkPeer* peer)
    : owner_(owner),
      parts_(owner.parts()),
      transport_(std::move(transport)),
      peer_(peer),
      interest_(EPOLLIN),
      facts_(std::move(facts)) {
  client_.link = this;
  if (peer != nullptr) client_.kind = Client::Kind::kPrimary;
  owner.poller().add(transport_->descriptor(), interest_, *this);
}

Connection::~Connection() {
  parts_.clients.adjust_buffer_bytes(counted_bytes_, 0);
  owner_.poller().remove(transport_->descriptor());
}

void Connection::wake() {
  if (!std::exchange(listed_, true)) owner_.list(*this);
}

void Connection::on_ready(uint32_t events) {
  if (running_) return;
  if ((events & EPOLLOUT) != 0) write_needs_writable_ = false;
  if ((events & (EPOLLERR | EPOLLHUP)) != 0 && (interest_ & EPOLLIN) == 0) {
    client_.close(Client::Closing::kNow);
  } else if ((events & ~EPOLLOUT) != 0 || read_needs_writable_) {
    receive();
  }
  wake();
}

// A client with nothing left over reads into a shared buffer, which is still in the CPU's cache,
// and so holds no input buffer of its own between requests.
void Connection::receive() {
  const Connections::Loan workspace = owner_.borrow();
  const bool borrowed = input_.empty();
  if (borrowed) std::swap(input_, workspace->input);
  const Transfer transfer = transport_->read(input_.reserve(kReadBytes), kReadBytes);
  read_needs_writable_ = transfer.outcome == Transfer::Outcome::kNeedsWritable;
  if (transfer.outcome == Transfer::Outcome::kDone) {
    input_.commit(transfer.bytes);
    ++parts_.stats.reads;
    client_.active_unix_ms = parts_.keyspace.now_ms();
    client_.has_spoken = true;
    parts_.stats.net_input_bytes += transfer.bytes;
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

void Connection::resume() {
  if (!unfinished_ || running_ || !can_run()) return;
  serve(owner_.borrow()->words);
  check_limits();
}

void Connection::serve(std::vector<std::string_view>& words) {
  running_ = true;
  if (peer_ == nullptr) {
    const int64_t hard = output_limit().hard_bytes;
    client_.reply.set_limit(hard != 0 ? hard : owner_.largest_reply());
    while (can_run() && !input_.empty() && serve_batch(words)) {
    }
  } else if (can_run()) {
    input_.consume(peer_->on_input(input_.view()));
  }
  running_ = false;
  unfinished_ = !input_.empty() && client_.waiting != Client::Waiting::kNo;
  if (client_.closing != Client::Closing::kNo) input_.clear();
}

// Returns whether more whole requests may follow.
bool Connection::serve_batch(std::vector<std::string_view>& words) {
  using Outcome = RequestReader::Outcome;
  struct Ends {
    size_t words;
    size_t input;
  };
  const RequestLimits limits{parts_.settings.network.proto_max_bulk_len, client_.authenticated};
  // AUTH lifts the limits for the request after it.
  const size_t most = client_.authenticated ? kRequestsPerBatch : 1;
  const std::string_view input = input_.view();
  std::array<Ends, kRequestsPerBatch> ends;
  size_t count = 0;
  size_t offset = 0;
  Outcome outcome = Outcome::kRequest;
  words.clear();
  while (count < most && outcome == Outcome::kRequest && offset < input.size()) {
    const size_t words_before = words.size();
    const RequestReader::Step step = reader_.read(input.substr(offset), limits, words);
    outcome = step.outcome;
    offset += step.consumed;
    if (words.size() != words_before) ends[count++] = {words.size(), offset};
  }
  if (count == 0 && outcome == Outcome::kError) refuse_protocol();

  std::array<Request, kRequestsPerBatch> requests;
  for (size_t i = 0, first = 0; i < count; first = ends[i++].words) {
    requests[i].words = Arguments(words.data() + first, ends[i].words - first);
  }
  Dispatcher& dispatcher = parts_.dispatcher;
  dispatcher.prepare(client_, {requests.data(), count});
  for (size_t i = 0; i < count; ++i) {
    if (!can_run() || parts_.shutdown.stopped() ||
        (requests[i].command == nullptr && is_web_request(requests[i].words[0])) ||
        !dispatcher.submit(client_, requests[i])) {
      reader_.forget();
      input_.consume(i == 0 ? 0 : ends[i - 1].input);
      return false;
    }
  }
  input_.consume(offset);
  return outcome != Outcome::kIncomplete;
}

void Connection::refuse_protocol() {
  const std::string error = "ERR Protocol error: " + reader_.error();
  log::verbose("Closing {}: {}", facts_.address, error);
  client_.reply.error(error);
  parts_.stats.count_error(error);
  client_.close(Client::Closing::kAfterReply);
}

// A web page can make a browser post to this port, and the body would be read as commands.
bool Connection::is_web_request(std::string_view first_word) {
  if (!equals_ignoring_case(first_word, "post") && !equals_ignoring_case(first_word, "host:"))
    return false;
  log::verbose("Closing {}: it sent an HTTP request", facts_.address);
  client_.close(Client::Closing::kNow);
  return true;
}

const OutputLimit& Connection::output_limit() const {
  const NetworkSettings& settings = parts_.settings.network;
  if (client_.kind == Client::Kind::kReplica) return Connections::kLimitedByReplication;
  return client_.subscriptions != 0 ? settings.pubsub_output_limit : settings.normal_output_limit;
}

void Connection::check_limits() {
  constexpr size_t kUnauthenticatedBytes = size_t{1} << 20;
  const size_t input_limit = client_.authenticated
                                 ? parts_.settings.network.client_query_buffer_limit
                                 : kUnauthenticatedBytes;
  if (peer_ == nullptr && input_.size() + client_.queued_bytes > input_limit) {
    log::warning("Closing {}: its requests are over client-query-buffer-limit", facts_.address);
    ++parts_.stats.query_buffer_disconnections;
    drop();
  }
  const size_t hard = client_.authenticated ? output_limit().hard_bytes : kUnauthenticatedBytes;
  if (client_.reply.overflowed() || (hard != 0 && client_.reply.buffer().size() > hard))
    drop_for_output();
  if (hard != 0) client_.reply.set_limit(hard);
  recount();
}

void Connection::drop_for_output() {
  if (client_.closing == Client::Closing::kNow) return;
  log::warning("Closing {}: its replies are over client-output-buffer-limit", facts_.address);
  ++parts_.stats.output_buffer_disconnections;
  drop();
}

void Connection::drop() {
  client_.close(Client::Closing::kNow);
  if (running_) return;
  input_ = Buffer();
  client_.reply.buffer() = Buffer();
  released_ = marked_ = 0;
  recount();
}

void Connection::recount() {
  const bool counts =
      client_.kind == Client::Kind::kNormal && client_.closing != Client::Closing::kNow;
  const size_t bytes = counts ? client_.buffer_bytes() : 0;
  const size_t before = std::exchange(counted_bytes_, bytes);
  if (bytes == before) return;
  parts_.clients.adjust_buffer_bytes(before, bytes);
  if (bytes > before) owner_.keep_within_budget();
}

void Connection::release_output() {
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

void Connection::send() {
  Buffer& output = client_.reply.buffer();
  while (released_ != 0 && !write_needs_writable_) {
    const Transfer transfer = transport_->write(output.view().substr(0, released_));
    if (transfer.outcome == Transfer::Outcome::kNeedsReadable) return;
    if (transfer.outcome == Transfer::Outcome::kNeedsWritable) {
      write_needs_writable_ = true;
    } else if (transfer.outcome == Transfer::Outcome::kDone) {
      ++parts_.stats.writes;
      client_.active_unix_ms = parts_.keyspace.now_ms();
      parts_.stats.net_output_bytes += transfer.bytes;
      output.consume(transfer.bytes);
      released_ -= transfer.bytes;
      marked_ -= transfer.bytes;
    } else {
      return client_.close(Client::Closing::kNow);
    }
  }
}

Connection::AfterFlush Connection::flush() {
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
  if (unfinished_ && can_run()) return AfterFlush::kRunnable;
  if (input_ended_ && client_.waiting == Client::Waiting::kBlocked) return AfterFlush::kClose;
  if (output.empty()) {
    const bool done = input_ended_ && client_.waiting == Client::Waiting::kNo;
    if (done || client_.closing == Client::Closing::kAfterReply) return AfterFlush::kClose;
    if (std::exchange(turn_when_drained_, false)) owner_.ask_for_turn();
  }
  update_interest();
  return released_ < output.size() ? AfterFlush::kHeld : AfterFlush::kIdle;
}

void Connection::update_interest() {
  // A primary whose commands have to wait is slowed by TCP instead of filling memory.
  const bool reads = !input_ended_ && !(peer_ != nullptr && unfinished_);
  const uint32_t wanted = (reads ? uint32_t{EPOLLIN} : 0) |
                          (read_needs_writable_ || write_needs_writable_ ? uint32_t{EPOLLOUT} : 0);
  if (std::exchange(interest_, wanted) != wanted)
    owner_.poller().change(transport_->descriptor(), wanted);
}

void Connection::inspect(int64_t now_ms) {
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
  if (limit.soft_bytes == 0 || output.size() < size_t(limit.soft_bytes)) {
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
