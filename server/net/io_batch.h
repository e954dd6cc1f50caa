#pragma once

// What an I/O thread and the command thread send each other. They share nothing else: a batch
// belongs to one of them at a time, and holds copies, never pointers into clients or the data.

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "server/core/admission.h"
#include "server/net/connection.h"
#include "server/store/memory/buffer.h"

namespace cowbell {

// What happened to one connection.
struct IoReport {
  enum class Kind : uint8_t {
    kInput,
    kProgress,  // Of its output.
    kEnded,     // The peer will send no more.
    kFailed,
    kReturned,  // Answers IoOrder::Kind::kReturn.
  };

  Kind kind;
  int descriptor;
  uint64_t client_id;  // The descriptor may be another client's by the time this is read.

  // kInput: the bytes, and the whole requests with which they begin. The I/O thread does not know
  // whether a request really begins there; if not, the command thread ignores these.
  std::string_view bytes;
  uint32_t first_request = 0;
  uint32_t request_count = 0;

  // kProgress and kEnded.
  uint64_t written = 0;       // Since the connection came to the thread.
  size_t backlog_memory = 0;  // Held for what the socket has not taken.

  std::unique_ptr<Connection> connection;  // kReturned.
};

// From an I/O thread to the command thread.
struct InputBatch {
  // `bytes` never grows past this, so that views of it stay valid.
  static constexpr size_t kBytes = size_t{256} << 10;

  std::vector<IoReport> reports;
  std::vector<Request> requests;
  std::vector<std::string_view> words;
  Buffer bytes;

  // The command thread's place. A long script has the rest of its batch served from inside it.
  size_t next_report = 0;
  size_t first_prepared = 0;
  size_t prepared_count = 0;
};

// What to do with one connection.
struct IoOrder {
  enum class Kind : uint8_t {
    kAdopt,       // The next of the batch's `connections`.
    kSend,        // The next `number` of its `bytes`.
    kSendBuffer,  // The next of its `buffers`.
    kReturn,      // Give the connection to the command thread, once its output is written.
    kClose,
  };

  Kind kind;
  bool wants_progress;  // Report it even if everything is written at once.
  int descriptor;
  uint64_t number;  // For kAdopt, the client's id.
};

// From the command thread to an I/O thread.
struct OutputBatch {
  std::vector<IoOrder> orders;
  Buffer bytes;
  std::vector<Buffer> buffers;
  std::vector<std::unique_ptr<Connection>> connections;
};

}  // namespace cowbell
