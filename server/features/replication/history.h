#pragma once

// Where a server stands in a stream of writes, and the latest part of that stream: the backlog, and
// whatever else a replica has yet to be sent. All replicas read this one copy.
//
// An id names a stream, and an offset counts its bytes. A promoted replica starts a new id but
// remembers the old one, so that the others that followed it can go on without a full sync.

#include <cstdint>
#include <deque>
#include <string>

#include "server/store/memory/buffer.h"

namespace cowbell {

class History {
 public:
  static constexpr size_t kIdLength = 40;

  History() { forget(); }

  const std::string& id() const { return id_; }
  const std::string& former_id() const { return former_id_; }
  int64_t offset() const { return offset_; }
  // The first offset that is not part of the former stream, or -1.
  int64_t former_end() const { return former_end_; }

  // Until something is recorded, writes are not counted, and so the id says nothing of the data.
  bool recording() const { return capacity_ != 0; }
  // Starts recording, or keeps the latest bytes in a backlog of another size.
  void record(size_t backlog_bytes);
  void append(std::string_view bytes);

  // Takes up another server's position, with an empty backlog.
  void adopt(std::string id, int64_t offset, size_t backlog_bytes);
  // Goes on from here under another id.
  void branch(std::string id);
  // Stops recording, and takes an id that nobody knows.
  void forget();

  size_t backlog_length() const { return length_; }
  int64_t first_offset() const { return offset_ - int64_t(length_) + 1; }
  // `next` is the first offset that the other server lacks, here and below.
  bool leads_to(std::string_view id, int64_t next) const;
  bool holds(int64_t next) const {
    return recording() && next >= first_offset() && next <= offset_ + 1;
  }
  // Keeps the bytes from `next` on, also beyond the backlog, and frees those that nobody needs.
  void keep_from(int64_t next);
  // Some of the bytes from `next` on, which must be in the backlog or kept. Empty at the end.
  std::string_view piece_from(int64_t next) const;

 private:
  std::string id_;
  std::string former_id_;
  int64_t offset_ = 0;
  int64_t former_end_ = -1;

  std::deque<Buffer> blocks_;  // All but the last are full.
  Buffer spare_;
  int64_t first_stored_ = 1;  // The offset at which the first block begins.
  int64_t kept_from_ = INT64_MAX;
  size_t capacity_ = 0;
  size_t length_ = 0;
};

}  // namespace cowbell
