#include "server/net/remote_connection.h"

#include <algorithm>

#include "server/net/io_threads.h"

namespace cowbell {
namespace {

constexpr size_t kBytesPerProgressReport = size_t{64} << 10;
constexpr size_t kMostUnreportedBytes = size_t{256} << 10;
// A larger buffer would not be kept for the next reply anyway.
constexpr size_t kLargestCopiedReply = size_t{256} << 10;

}  // namespace

RemoteConnection::RemoteConnection(IoThreadHandle& thread, std::unique_ptr<Connection> connection,
                                   uint64_t client_id)
    : thread_(thread), descriptor_(connection->descriptor()) {
  thread.adopt(std::move(connection), client_id);
}

RemoteConnection::~RemoteConnection() { thread_.close(descriptor_); }

bool RemoteConnection::has_room() const {
  return !socket_is_full_ && !asked_back_ && handed_ - written_ < kMostUnreportedBytes;
}

void RemoteConnection::send(Buffer& output, size_t bytes) {
  handed_ += bytes;
  const bool asks = handed_ - asked_at_ >= kBytesPerProgressReport;
  if (asks) asked_at_ = handed_;
  if (bytes >= kBytesPerProgressReport) {
    unsent_.bytes += bytes;
    unsent_.memory += bytes > kLargestCopiedReply ? output.capacity() : bytes;
  }
  if (bytes <= kLargestCopiedReply) {
    thread_.send(descriptor_, output.view().substr(0, bytes), asks);
    return output.consume(bytes);
  }
  Buffer rest;
  rest.append(output.view().substr(bytes));
  output.truncate(bytes);
  thread_.send(descriptor_, std::exchange(output, std::move(rest)));
}

void RemoteConnection::take_progress(const IoReport& report) {
  written_ = report.written;
  socket_is_full_ = report.backlog_memory != 0;
  // In both cases another report is on its way, so this is not left standing.
  const size_t unreported = handed_ - written_;
  const size_t bytes = socket_is_full_ || unreported >= kBytesPerProgressReport ? unreported : 0;
  unsent_ = {bytes, std::max(bytes, report.backlog_memory)};
}

bool RemoteConnection::confirm_written() {
  if (written_ == handed_) return true;
  if (!asked_back_ && std::exchange(asked_at_, handed_) != handed_)
    thread_.send(descriptor_, {}, true);
  return false;
}

void RemoteConnection::ask_back() {
  if (!std::exchange(asked_back_, true)) thread_.ask_back(descriptor_);
}

}  // namespace cowbell
