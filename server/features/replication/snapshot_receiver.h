#pragma once

// Finds the end of a full sync's snapshot in what the primary sends.

#include <optional>
#include <string>

#include "server/formats/io/bytes.h"

namespace cowbell {

class SnapshotReceiver {
 public:
  static constexpr size_t kMarkLength = 40;

  // `header` is the line before the snapshot: "$SIZE", or "$EOF:MARK" if it ends with that mark.
  static Result<SnapshotReceiver> begin(std::string_view header);

  // Writes the snapshot's bytes to `sink`. Returns how many of `bytes` it took; pass the rest
  // again, with more.
  Result<size_t> receive(std::string_view bytes, ByteSink& sink);
  bool complete() const { return complete_; }
  uint64_t received_bytes() const { return received_; }
  std::optional<uint64_t> announced_size() const { return size_; }

 private:
  std::optional<uint64_t> size_;
  std::string mark_;
  uint64_t received_ = 0;
  bool complete_ = false;
};

}  // namespace cowbell
