#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cowbell {

struct RequestLimits {
  static constexpr int64_t kMaxArguments = INT32_MAX;
  static constexpr size_t kMaxLine = size_t{64} << 10;
  static constexpr int64_t kMaxArgumentsUnauthenticated = 10;
  static constexpr int64_t kMaxBulkUnauthenticated = 16384;

  int64_t max_bulk = int64_t{512} << 20;
  bool authenticated = true;
};

// Finds requests, RESP or inline, in a client's bytes. It copies nothing from a RESP request and
// allocates nothing for bytes that have not arrived.
class RequestReader {
 public:
  enum class Outcome {
    kRequest,  // Its words are views of the input. There may be none.
    kInline,   // Its words are views of this reader, valid until the next read().
    kIncomplete,
    kError,
  };
  struct Step {
    Outcome outcome;
    size_t consumed = 0;
  };

  // Reads the request at the start of `input` and appends its words. After kIncomplete, pass the
  // same request again with more bytes, or call forget(): what was checked is not checked twice.
  Step read(std::string_view input, const RequestLimits& limits,
            std::vector<std::string_view>& words);
  void forget() { checked_bytes_ = 0; }
  // After kError: the text that follows "Protocol error: ".
  const std::string& error() const { return error_; }

 private:
  class Cursor;

  Step read_inline(std::string_view input, std::vector<std::string_view>& words);
  Step read_bulks(Cursor& cursor, int64_t count, const RequestLimits& limits,
                  std::vector<std::string_view>* words);
  Step refuse(std::string reason);

  size_t checked_bytes_ = 0;
  int64_t unchecked_bulks_ = 0;
  std::vector<std::string> inline_words_;
  std::string error_;
};

}  // namespace cowbell
