#pragma once

#include <array>
#include <string>

#include "server/formats/io/output.h"
#include "server/formats/rdb/format.h"

namespace cowbell::rdb {

// Writes the lengths and strings that an RDB is made of.
class Encoder {
 public:
  Encoder(Output& output, bool compress) : output_(output), compress_(compress) {}

  Output& output() { return output_; }
  void tag(Tag tag) { output_.put_byte(static_cast<uint8_t>(tag)); }
  void length(uint64_t length);
  // Keys seldom compress, and are kept apart so that they do not hide values that do.
  void key(std::string_view bytes) { string(bytes, key_odds_); }
  void string(std::string_view bytes) { string(bytes, value_odds_); }

 private:
  // Compressing is most of a save's work, and wasted on data that does not shrink. Each failure
  // doubles the number of strings of about that size that go untried, and a success resets it.
  struct Odds {
    uint16_t pause = 0;
    uint16_t untried = 0;
  };
  using OddsBySize = std::array<Odds, 33>;

  void string(std::string_view bytes, OddsBySize& odds);
  bool put_as_integer(std::string_view bytes);
  bool put_compressed(std::string_view bytes, Odds& odds);
  size_t compress(std::string_view bytes);

  Output& output_;
  bool compress_;
  OddsBySize key_odds_;
  OddsBySize value_odds_;
  std::string compressed_;
};

}  // namespace cowbell::rdb
