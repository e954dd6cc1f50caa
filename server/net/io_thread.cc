#include "server/net/io_thread.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "server/formats/resp/request_reader.h"

namespace cowbell {
namespace {

// More would save the command thread little, and keep it from working while this thread reads.
constexpr size_t kReportsPerBatch = 128;
// Also enough for the words of 64 KB of the shortest requests.
constexpr size_t kWordsPerBatch = 16384;
constexpr size_t kLargestKeptOutput = size_t{2} << 20;

}  // namespace

struct IoThread::Channel final : Poller::Handler {
  Channel(IoThread& owner, std::unique_ptr<Connection> adopted, uint64_t client)
      : thread(owner),
        connection(std::move(adopted)),
        descriptor(connection->descriptor()),
        client_id(client) {}

  void on_ready(uint32_t events) override { thread.ready_.push_back({descriptor, events}); }

  IoThread& thread;
  std::unique_ptr<Connection> connection;
  const int descriptor;
  const uint64_t client_id;
  Buffer backlog;  // What the socket has not taken.
  uint64_t written = 0;
  uint64_t pacer_window = 0;
  bool input_ended = false;
  bool failed = false;
  bool is_leaving = false;
};

IoThread::IoThread(Mailbox& mailbox) : mailbox_(mailbox) {
  if (!is_usable()) return;
  for (Poller* poller : {&poller_, &bell_only_}) {
    poller->add_readable(mailbox.bell(), [bell = mailbox.bell()] {
      eventfd_t count = 0;
      eventfd_read(bell, &count);
    });
  }
}

IoThread::~IoThread() = default;

bool IoThread::is_usable() const {
  return mailbox_.bell() >= 0 && poller_.is_open() && bell_only_.is_open();
}

void IoThread::run() {
  const SystemClock clock;
  Mailbox::Outputs outputs;
  reset_batch();
  for (bool is_open = true; is_open;) {
    const InputBatch* const filled = batch_.get();
    is_open = mailbox_.exchange(batch_, outputs, ready_.empty());
    if (batch_.get() != filled) reset_batch();
    for (const auto& output : outputs) carry_out(*output);

    const bool may_sleep = outputs.empty() && is_open;
    if (batch_is_full()) {
      if (may_sleep) bell_only_.poll(-1);
    } else if (ready_.empty()) {
      poller_.poll(may_sleep ? -1 : 0);
    }
    mailbox_.set_awake();
    serve_ready();
    if (batch_->requests.empty() || batch_is_full()) continue;
    if (pacer_.should_wait(batch_->requests.size(), clock.monotonic_us())) {
      usleep(BatchPacer::kWaitUs);
      poller_.poll(0);
      serve_ready();
    }
  }
}

void IoThread::serve_ready() {
  for (; !ready_.empty() && !batch_is_full(); ready_.pop_front()) {
    if (Channel* channel = find(ready_.front().descriptor)) serve(*channel, ready_.front().events);
  }
}

IoThread::Channel* IoThread::find(int descriptor) const {
  return size_t(descriptor) < by_descriptor_.size() ? by_descriptor_[descriptor].get() : nullptr;
}

bool IoThread::batch_is_full() const {
  return batch_->reports.size() >= kReportsPerBatch ||
         batch_->bytes.room() < Connection::kReadBytes || batch_->words.size() >= kWordsPerBatch;
}

void IoThread::reset_batch() {
  InputBatch& batch = *batch_;
  batch.reports.clear();
  batch.requests.clear();
  batch.words.clear();
  batch.bytes.clear();
  batch.next_report = batch.prepared_count = 0;
  // Requests point into both, so neither may move. Pages that are never used cost nothing.
  batch.words.reserve(2 * kWordsPerBatch);
  batch.bytes.reserve(InputBatch::kBytes);
}

IoReport& IoThread::report(const Channel& channel, IoReport::Kind kind) {
  return batch_->reports.emplace_back(IoReport{.kind = kind,
                                               .descriptor = channel.descriptor,
                                               .client_id = channel.client_id,
                                               .written = channel.written,
                                               .backlog_memory = channel.backlog.capacity()});
}

void IoThread::serve(Channel& channel, uint32_t events) {
  if (channel.failed) return;
  const Connection::Readiness readiness = channel.connection->take_events(events);
  if (readiness == Connection::Readiness::kBroken) fail(channel);
  if (readiness == Connection::Readiness::kInput) receive(channel);
  if (!channel.backlog.empty()) send(channel, {}, false);
  settle(channel);
}

void IoThread::receive(Channel& channel) {
  char* const start = batch_->bytes.reserve(Connection::kReadBytes);
  const Transfer transfer = channel.connection->read(start);
  if (transfer.outcome == Transfer::Outcome::kDone) {
    batch_->bytes.commit(transfer.bytes);
    pacer_.note_read(channel.pacer_window);
    IoReport& input = report(channel, IoReport::Kind::kInput);
    input.bytes = {start, transfer.bytes};
    parse(input);
  } else if (transfer.outcome == Transfer::Outcome::kEnded) {
    channel.input_ended = true;
    report(channel, IoReport::Kind::kEnded);
  } else if (transfer.outcome == Transfer::Outcome::kFailed) {
    fail(channel);
  }
}

// It stops at anything unusual, which is left to the command thread: an inline or empty request, an
// error, or a request that is not all here. One read is below every limit that can be configured.
void IoThread::parse(IoReport& input) {
  static_assert(Connection::kReadBytes / std::string_view("$0\r\n\r\n").size() < kWordsPerBatch);
  std::vector<std::string_view>& words = batch_->words;
  input.first_request = static_cast<uint32_t>(batch_->requests.size());
  RequestReader reader;
  for (std::string_view rest = input.bytes; rest.starts_with('*'); ++input.request_count) {
    const size_t first_word = words.size();
    rest.remove_prefix(reader.read(rest, {}, words).consumed);
    if (words.size() == first_word) break;
    batch_->requests.push_back({Arguments(words).subspan(first_word)});
  }
}

void IoThread::carry_out(OutputBatch& batch) {
  using enum IoOrder::Kind;
  auto next_connection = batch.connections.begin();
  auto next_buffer = batch.buffers.begin();
  const char* next_byte = batch.bytes.data();
  for (const IoOrder& order : batch.orders) {
    if (order.kind == kAdopt) {
      adopt(std::move(*next_connection++), order.number);
      continue;
    }
    // Only kClose can follow kReturn, and so find nothing.
    Channel* const channel = find(order.descriptor);
    if (order.kind == kClose) {
      by_descriptor_[order.descriptor].reset();
      continue;
    }
    if (order.kind == kSend) {
      send(*channel, {next_byte, order.number}, order.wants_progress);
      next_byte += order.number;
    } else if (order.kind == kSendBuffer) {
      Buffer buffer = std::move(*next_buffer++);
      if (channel->backlog.empty()) std::swap(channel->backlog, buffer);
      send(*channel, buffer.view(), order.wants_progress);
    } else {
      channel->is_leaving = true;
    }
    settle(*channel);
  }
  batch.orders.clear();
  batch.buffers.clear();
  batch.connections.clear();
  batch.bytes.clear();
  if (batch.bytes.capacity() > kLargestKeptOutput) batch.bytes.trim();
}

void IoThread::adopt(std::unique_ptr<Connection> connection, uint64_t client_id) {
  auto channel = std::make_unique<Channel>(*this, std::move(connection), client_id);
  const size_t descriptor = channel->descriptor;
  channel->connection->watch(poller_, *channel);
  if (by_descriptor_.size() <= descriptor) by_descriptor_.resize(descriptor + 1);
  by_descriptor_[descriptor] = std::move(channel);
}

// Writes the backlog, and then `bytes`.
void IoThread::send(Channel& channel, std::string_view bytes, bool wants_progress) {
  if (channel.failed) return;
  Buffer& backlog = channel.backlog;
  const bool was_behind = !backlog.empty();
  if (was_behind) backlog.append(bytes);
  const Connection::Written written =
      channel.connection->write(was_behind ? backlog.view() : bytes);
  if (written.failed) return fail(channel);
  channel.written += written.bytes;
  if (was_behind) {
    backlog.consume(written.bytes);
    backlog.trim();
  } else {
    backlog.append(bytes.substr(written.bytes));
  }
  if (wants_progress || was_behind || !backlog.empty()) report(channel, IoReport::Kind::kProgress);
}

void IoThread::fail(Channel& channel) {
  channel.failed = true;
  channel.connection->unwatch();
  report(channel, IoReport::Kind::kFailed);
}

// After any work on a channel, which it may destroy.
void IoThread::settle(Channel& channel) {
  if (channel.failed) return;
  if (!channel.is_leaving || !channel.backlog.empty())
    return channel.connection->update_interest(!channel.input_ended);
  channel.connection->unwatch();
  report(channel, IoReport::Kind::kReturned).connection = std::move(channel.connection);
  by_descriptor_[channel.descriptor].reset();
}

}  // namespace cowbell
