#include "server/features/replication/snapshot_receiver.h"

#include <cstring>

#include "common/numbers.h"
#include "common/text.h"

namespace cowbell {

Result<SnapshotReceiver> SnapshotReceiver::begin(std::string_view header) {
  SnapshotReceiver receiver;
  const std::optional<int64_t> size =
      header.starts_with('$') ? parse_int64(header.substr(1)) : std::nullopt;
  if (size && *size > 0) {
    receiver.size_ = *size;
  } else if (header.starts_with("$EOF:") && header.size() == 5 + kMarkLength) {
    receiver.mark_ = header.substr(5);
  } else {
    return fail("a snapshot was expected, not " + quote(header.substr(0, 200)));
  }
  return receiver;
}

Result<size_t> SnapshotReceiver::receive(std::string_view bytes, ByteSink& sink) {
  size_t payload = 0;
  if (size_) {
    payload = std::min<uint64_t>(bytes.size(), *size_ - received_);
    complete_ = received_ + payload == *size_;
  } else if (const void* mark = memmem(bytes.data(), bytes.size(), mark_.data(), mark_.size())) {
    payload = static_cast<const char*>(mark) - bytes.data();
    complete_ = true;
  } else {
    payload = bytes.size() - std::min(bytes.size(), kMarkLength);
  }
  COWBELL_TRY(sink.write(bytes.substr(0, payload)));
  received_ += payload;
  return payload + (complete_ ? mark_.size() : 0);
}

}  // namespace cowbell
