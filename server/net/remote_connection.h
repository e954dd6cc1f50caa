#pragma once

// A session's hold on a connection that lives on an I/O thread.
//
// Output that is handed over leaves the client's buffer at once, and usually nothing more is heard
// of it. The thread reports progress only when the socket takes less than it is given, or when it
// is asked, which is once in 64 KB. Nothing more is handed over while the socket is full, or while
// 256 KB are unreported, so a slow reader's replies pile up in the client's buffer, under its
// limits.

#include <cstdint>
#include <memory>

#include "server/core/client_link.h"
#include "server/net/io_batch.h"

namespace cowbell {

class IoThreadHandle;

class RemoteConnection {
 public:
  RemoteConnection(IoThreadHandle& thread, std::unique_ptr<Connection> connection,
                   uint64_t client_id);
  RemoteConnection(const RemoteConnection&) = delete;
  ~RemoteConnection();

  bool has_room() const;
  // Takes the first `bytes` of `output`. Requires has_room().
  void send(Buffer& output, size_t bytes);
  void take_progress(const IoReport& report);
  // Whether all is written. If not, a report will follow.
  bool confirm_written();
  // It takes no more output, and IoReport::Kind::kReturned will follow.
  void ask_back();

  UnsentOutput unsent() const { return unsent_; }
  // Small replies count as soon as they are handed over.
  uint64_t sent_bytes() const { return handed_ - unsent_.bytes; }

 private:
  IoThreadHandle& thread_;
  const int descriptor_;
  bool socket_is_full_ = false;
  bool asked_back_ = false;
  // Positions in its output.
  uint64_t handed_ = 0;
  uint64_t asked_at_ = 0;
  uint64_t written_ = 0;
  UnsentOutput unsent_;
};

}  // namespace cowbell
