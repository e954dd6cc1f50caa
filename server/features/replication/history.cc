#include "server/features/replication/history.h"

#include <algorithm>
#include <utility>

#include "common/random.h"

namespace cowbell {

void History::record(size_t backlog_bytes) {
  constexpr size_t kSmallestBacklog = size_t{16} << 10;
  backlog_bytes = std::max(backlog_bytes, kSmallestBacklog);
  if (backlog_bytes == capacity_) return;
  const std::array<std::string_view, 2> kept = bytes_from(first_offset());
  const std::unique_ptr<Reservation> old = std::exchange(
      storage_, std::make_unique<Reservation>(backlog_bytes, Reservation::InChild::kAbsent));
  storage_->commit(backlog_bytes);
  ring_ = storage_->start();
  capacity_ = backlog_bytes;
  offset_ -= int64_t(std::exchange(length_, 0));
  write_at_ = 0;
  for (const std::string_view part : kept) append(part);
}

void History::append(std::string_view bytes) {
  offset_ += int64_t(bytes.size());
  length_ = std::min(length_ + bytes.size(), capacity_);
  if (bytes.size() > capacity_) bytes.remove_prefix(bytes.size() - capacity_);
  while (!bytes.empty()) {
    const size_t copied = bytes.copy(ring_ + write_at_, capacity_ - write_at_);
    bytes.remove_prefix(copied);
    write_at_ += copied;
    if (write_at_ == capacity_) write_at_ = 0;
  }
}

void History::adopt(std::string id, int64_t offset, size_t backlog_bytes) {
  forget();
  id_ = std::move(id);
  offset_ = offset;
  record(backlog_bytes);
}

void History::branch(std::string id) {
  former_id_ = std::exchange(id_, std::move(id));
  former_end_ = offset_ + 1;
}

void History::forget() {
  id_ = secure_random_hex(kIdLength);
  former_id_.assign(kIdLength, '0');
  former_end_ = -1;
  storage_.reset();
  ring_ = nullptr;
  capacity_ = length_ = write_at_ = 0;
}

bool History::leads_to(std::string_view id, int64_t next) const {
  return id == id_ || (id == former_id_ && next <= former_end_);
}

std::array<std::string_view, 2> History::bytes_from(int64_t next) const {
  const auto wanted = static_cast<size_t>(offset_ + 1 - next);
  const size_t newer = std::min(wanted, write_at_);
  const size_t older = wanted - newer;
  return {std::string_view(ring_ + capacity_ - older, older),
          std::string_view(ring_ + write_at_ - newer, newer)};
}

}  // namespace cowbell
