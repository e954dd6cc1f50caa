#include "server/formats/resp/reply.h"

#include <algorithm>
#include <charconv>

#include "common/numbers.h"

namespace cowbell {
namespace {

constexpr size_t kLongestHeader = 1 + 20 + 2;

char* write_line_end(char* out) {
  std::memcpy(out, "\r\n", 2);  // NOLINT(bugprone-not-null-terminated-result): bytes, not a string.
  return out + 2;
}

char* write_header(char* out, char kind, int64_t value) {
  *out++ = kind;
  return write_line_end(std::to_chars(out, out + 20, value).ptr);
}

char* write_bulk(char* out, std::string_view bytes) {
  out = write_header(out, '$', static_cast<int64_t>(bytes.size()));
  return write_line_end(std::copy(bytes.begin(), bytes.end(), out));
}

}  // namespace

void append_command(Buffer& buffer, Arguments words) {
  size_t longest = kLongestHeader;
  for (const std::string_view word : words) longest += kLongestHeader + word.size() + 2;
  char* const start = buffer.reserve(longest);
  char* out = write_header(start, '*', static_cast<int64_t>(words.size()));
  for (const std::string_view word : words) out = write_bulk(out, word);
  buffer.commit(out - start);
}

size_t command_bytes(Arguments words) {
  const auto header_bytes = [](size_t value) {
    return NumberText(int64_t(value)).view().size() + 3;
  };
  size_t bytes = header_bytes(words.size());
  for (const std::string_view word : words) bytes += header_bytes(word.size()) + word.size() + 2;
  return bytes;
}

void Reply::make_room(size_t bytes) {
  if (overflowed_ || buffer_.size() + bytes > limit_) {
    overflowed_ = true;
    buffer_.clear();
  }
  buffer_.reserve(bytes);
}

void Reply::header(char kind, int64_t value) {
  char* const start = reserve(kLongestHeader);
  buffer_.commit(write_header(start, kind, value) - start);
}

void Reply::line(char kind, std::string_view text) {
  char* out = reserve(text.size() + 3);
  *out++ = kind;
  for (const char character : text)
    *out++ = character == '\r' || character == '\n' ? ' ' : character;
  write_line_end(out);
  buffer_.commit(text.size() + 3);
}

void Reply::bulk(std::string_view bytes) {
  char* const start = reserve(kLongestHeader + bytes.size() + 2);
  buffer_.commit(write_bulk(start, bytes) - start);
}

void Reply::bulk_integer(int64_t value) { bulk(NumberText(value)); }

void Reply::number(double value) {
  if (resp3_) return line(',', NumberText(value));
  bulk(NumberText(value));
}

void Reply::boolean(bool value) {
  if (resp3_) return raw(value ? "#t\r\n" : "#f\r\n");
  integer(value ? 1 : 0);
}

void Reply::verbatim(std::string_view text, std::string_view format) {
  if (!resp3_) return bulk(text);
  header('=', static_cast<int64_t>(format.size() + 1 + text.size()));
  for (const std::string_view part : {format, {":"}, text, {"\r\n"}}) raw(part);
}

void Reply::aggregate(Aggregate kind, size_t length) {
  if (resp3_) return header(static_cast<char>(kind), static_cast<int64_t>(length));
  array(kind == Aggregate::kMap ? 2 * length : length);
}

void Reply::finish(Deferred deferred, size_t length, Aggregate kind) {
  const size_t body_end = buffer_.size();
  aggregate(kind, length);
  if (overflowed_) return;
  const std::string heading(buffer_.view().substr(body_end));
  char* const body = buffer_.data() + deferred.offset;
  std::memmove(body + heading.size(), body, body_end - deferred.offset);
  heading.copy(body, heading.size());
}

}  // namespace cowbell
