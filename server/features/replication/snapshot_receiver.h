#pragma once

// Collects a full sync's snapshot in a file without a name. The replica's own data is not touched
// until all of it has arrived.

#include <optional>
#include <string>

#include "common/descriptor.h"
#include "server/formats/io/bytes.h"

namespace cowbell {

// In the working folder or in memory. It is gone once it is closed, even after a crash.
Result<Descriptor> open_scratch_file(bool in_memory);

class SnapshotReceiver final : public ByteSource {
 public:
  static constexpr size_t kMarkLength = 40;

  // `header` is the line before the snapshot: "$SIZE", or "$EOF:MARK" if it ends with that mark.
  static Result<SnapshotReceiver> begin(std::string_view header, bool in_memory);

  // Returns how many of the bytes it took. Pass the rest again, with more.
  Result<size_t> receive(std::string_view bytes);
  bool complete() const { return complete_; }
  uint64_t received_bytes() const { return received_; }
  std::optional<uint64_t> announced_size() const { return size_; }

  // Once it is complete.
  Result<size_t> read(std::span<char> into) override;
  // Closing a large file takes long enough to be worth doing elsewhere.
  Descriptor release_file() { return std::move(file_); }

 private:
  Descriptor file_;
  std::optional<uint64_t> size_;
  std::string mark_;
  uint64_t received_ = 0;
  uint64_t read_ = 0;
  bool in_memory_ = false;
  bool complete_ = false;
};

}  // namespace cowbell
