#pragma once

#include <cstdint>
#include <string_view>

#include "common/text.h"
#include "server/store/memory/buffer.h"

namespace cowbell {

// Appends a command as clients send it, which is also how the AOF holds it.
void append_command(Buffer& buffer, Arguments words);
// How many bytes that takes.
size_t command_bytes(Arguments words);

// Writes replies in RESP2 or RESP3. Each RESP3 type has its usual RESP2 stand-in.
class Reply {
 public:
  // Where an aggregate of a length not yet known began.
  struct Deferred {
    size_t offset;
  };
  enum class Aggregate : char { kArray = '*', kSet = '~', kMap = '%', kPush = '>' };

  Buffer& buffer() { return buffer_; }
  const Buffer& buffer() const { return buffer_; }
  bool resp3() const { return resp3_; }
  void set_resp3(bool resp3) { resp3_ = resp3; }

  // Output that would pass the limit is thrown away, along with all that is waiting; the client
  // must then be dropped. A loop whose length the client chose should stop when it sees this.
  bool overflowed() const { return overflowed_; }
  void set_limit(size_t bytes) { limit_ = bytes; }

  void ok() { raw("+OK\r\n"); }
  // Line breaks in these two become spaces. An error starts with its code, such as "ERR".
  void status(std::string_view text) { line('+', text); }
  void error(std::string_view text) { line('-', text); }
  void integer(int64_t value) { header(':', value); }
  void bulk(std::string_view bytes);
  void bulk_integer(int64_t value);
  void number(double value);
  void boolean(bool value);
  // `format` is three letters.
  void verbatim(std::string_view text, std::string_view format = "txt");
  void null() { raw(resp3_ ? "_\r\n" : "$-1\r\n"); }
  void null_array() { raw(resp3_ ? "_\r\n" : "*-1\r\n"); }

  void array(size_t elements) { header('*', static_cast<int64_t>(elements)); }
  void set(size_t elements) { aggregate(Aggregate::kSet, elements); }
  void map(size_t pairs) { aggregate(Aggregate::kMap, pairs); }
  void push(size_t elements) { aggregate(Aggregate::kPush, elements); }
  void aggregate(Aggregate kind, size_t length);
  // finish() moves what was written since defer(), so prefer a known length.
  Deferred defer() const { return {buffer_.size()}; }
  void finish(Deferred deferred, size_t length, Aggregate kind = Aggregate::kArray);

  // Bytes that are already RESP.
  void raw(std::string_view bytes) {
    std::memcpy(reserve(bytes.size()), bytes.data(), bytes.size());
    buffer_.commit(bytes.size());
  }

 private:
  char* reserve(size_t bytes) {
    if (buffer_.room() <= bytes) make_room(bytes + 1);
    return buffer_.reserve(bytes);
  }
  void make_room(size_t bytes);
  void header(char kind, int64_t value);
  void line(char kind, std::string_view text);

  Buffer buffer_;
  size_t limit_ = SIZE_MAX;
  bool resp3_ = false;
  bool overflowed_ = false;
};

}  // namespace cowbell
