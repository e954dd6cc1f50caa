#pragma once

// Where a server stands in a stream of writes, and the latest part of that stream.
//
// An id names a stream, and an offset counts its bytes. A promoted replica starts a new id but
// remembers the old one, so that the others that followed it can go on without a full sync.

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "server/store/memory/reservation.h"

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
  // Requires holds(next).
  std::array<std::string_view, 2> bytes_from(int64_t next) const;

 private:
  std::string id_;
  std::string former_id_;
  int64_t offset_ = 0;
  int64_t former_end_ = -1;

  std::unique_ptr<Reservation> storage_;
  char* ring_ = nullptr;
  size_t capacity_ = 0;
  size_t length_ = 0;
  size_t write_at_ = 0;
};

}  // namespace cowbell
