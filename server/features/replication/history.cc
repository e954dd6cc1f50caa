#include "server/features/replication/history.h"

#include <algorithm>
#include <utility>

#include "common/random.h"

namespace cowbell {
namespace {

constexpr size_t kHistoryBlockBytes = size_t{256} << 10;

}  // namespace

void History::record(size_t backlog_bytes) {
  constexpr size_t kSmallestBacklog = size_t{16} << 10;
  if (!recording()) first_stored_ = offset_ + 1;
  capacity_ = std::max(backlog_bytes, kSmallestBacklog);
  length_ = std::min(length_, capacity_);
}

void History::append(std::string_view bytes) {
  if (!recording()) {
    offset_ += int64_t(bytes.size());
    return;
  }
  while (!bytes.empty()) {
    if (blocks_.empty() || blocks_.back().size() == kHistoryBlockBytes) {
      keep_from(kept_from_);
      blocks_.push_back(std::exchange(spare_, Buffer()));
      blocks_.back().reserve(kHistoryBlockBytes);
    }
    const std::string_view part = bytes.substr(0, kHistoryBlockBytes - blocks_.back().size());
    blocks_.back().append(part);
    bytes.remove_prefix(part.size());
    offset_ += int64_t(part.size());
    length_ = std::min(length_ + part.size(), capacity_);
  }
}

void History::keep_from(int64_t next) {
  kept_from_ = next;
  const int64_t needed = std::min(next, first_offset());
  while (!blocks_.empty() && first_stored_ + int64_t(kHistoryBlockBytes) <= needed) {
    spare_ = std::move(blocks_.front());
    spare_.clear();
    blocks_.pop_front();
    first_stored_ += kHistoryBlockBytes;
  }
}

std::string_view History::piece_from(int64_t next) const {
  if (next > offset_) return {};
  const auto skipped = static_cast<size_t>(next - first_stored_);
  return blocks_[skipped / kHistoryBlockBytes].view().substr(skipped % kHistoryBlockBytes);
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
  blocks_.clear();
  spare_ = Buffer();
  capacity_ = length_ = 0;
}

bool History::leads_to(std::string_view id, int64_t next) const {
  return id == id_ || (id == former_id_ && next <= former_end_);
}

}  // namespace cowbell
