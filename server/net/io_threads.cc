#include "server/net/io_threads.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace cowbell {

Status IoThreadHandle::start(size_t number) {
  constexpr std::string_view kWhat = "cannot start as many threads as io-threads asks for";
  if (!thread_.is_usable()) return fail_errno(kWhat, EMFILE);
  try {
    // Named as in Redis and Valkey, so that the agent and operators' tools know them.
    worker_ = start_worker_thread(fmt::format("io_thd_{}", number).c_str());
  } catch (const std::system_error& error) {
    return fail_errno(kWhat, error.code().value());
  }
  worker_->post([this] { thread_.run(); });
  return {};
}

void IoThreadHandle::stop() {
  post();
  mailbox_.close();
  worker_.reset();
}

void IoThreadHandle::adopt(std::unique_ptr<Connection> connection, uint64_t client_id) {
  ++connections_;
  batch_->orders.push_back({IoOrder::Kind::kAdopt, false, connection->descriptor(), client_id});
  batch_->connections.push_back(std::move(connection));
}

void IoThreadHandle::send(int descriptor, std::string_view bytes, bool wants_progress) {
  constexpr size_t kFullBytes = size_t{512} << 10;
  batch_->orders.push_back({IoOrder::Kind::kSend, wants_progress, descriptor, bytes.size()});
  batch_->bytes.append(bytes);
  if (batch_->bytes.size() >= kFullBytes) post();
}

void IoThreadHandle::send(int descriptor, Buffer buffer) {
  batch_->orders.push_back({IoOrder::Kind::kSendBuffer, true, descriptor, 0});
  batch_->buffers.push_back(std::move(buffer));
}

void IoThreadHandle::ask_back(int descriptor) {
  batch_->orders.push_back({IoOrder::Kind::kReturn, false, descriptor, 0});
}

void IoThreadHandle::close(int descriptor) {
  --connections_;
  batch_->orders.push_back({IoOrder::Kind::kClose, false, descriptor, 0});
}

void IoThreadHandle::post() {
  if (!batch_->orders.empty()) mailbox_.post(batch_);
}

Status IoThreads::start(size_t count, const std::function<void()>& wake) {
  while (threads_.size() < count) {
    threads_.push_back(std::make_unique<IoThreadHandle>(wake));
    COWBELL_TRY(threads_.back()->start(threads_.size()));
  }
  return {};
}

IoThreadHandle* IoThreads::choose() const {
  const auto least = std::ranges::min_element(threads_, {}, &IoThreadHandle::connections);
  return least != threads_.end() ? least->get() : nullptr;
}

void IoThreads::collect(FunctionRef<void(InputBatch&, IoReport&)> handle) {
  for (const auto& thread : threads_) {
    Mailbox* const mailbox = &thread->mailbox();
    mailbox->take_inputs(arrived_);
    for (std::unique_ptr<InputBatch>& batch : arrived_) {
      unserved_.emplace_back(batch.release(), [mailbox](InputBatch* served) {
        mailbox->give_back(std::unique_ptr<InputBatch>(served));
      });
    }
    arrived_.clear();
  }
  while (!unserved_.empty()) {
    const std::shared_ptr<InputBatch> batch = unserved_.front();
    // If this call is inside a script, they were prepared before it, at a time that is long past.
    batch->prepared_count = 0;
    while (batch->next_report < batch->reports.size())
      handle(*batch, batch->reports[batch->next_report++]);
    if (!unserved_.empty() && unserved_.front() == batch) unserved_.pop_front();
  }
}

void IoThreads::post() {
  for (const auto& thread : threads_) thread->post();
}

void IoThreads::stop() {
  for (const auto& thread : threads_) thread->stop();
}

}  // namespace cowbell
