#pragma once

#include <cstring>
#include <string>

#include "server/formats/io/input.h"
#include "server/formats/rdb/format.h"

namespace cowbell::rdb {

// Reads the lengths and strings that an RDB is made of. Everything throws Unreadable.
class Decoder {
 public:
  // The entry layout has 32 bits for a size.
  static constexpr uint64_t kLongestString = INT32_MAX;

  Decoder(Input& input, int version) : input_(input), version_(version) {}

  Input& input() { return input_; }
  void set_version(int version) { version_ = version; }
  bool is_valkey() const { return version_ == kValkeyVersion; }

  template <typename Number>
  Number raw() {
    Number number;
    std::memcpy(&number, input_.take(sizeof number).data(), sizeof number);
    return number;
  }
  Tag tag() { return raw<Tag>(); }
  uint64_t length() { return length_from(raw<uint8_t>()); }
  // Valid until anything more is read.
  std::string_view string();
  double text_score();
  // As much of a claimed number of elements as is safe to allocate for before seeing them.
  size_t plausible(uint64_t count) const;

 private:
  uint64_t length_from(uint8_t first);
  std::string_view integer_text(int64_t integer);
  std::string_view decompress();

  Input& input_;
  int version_;
  std::string decoded_;
};

}  // namespace cowbell::rdb
