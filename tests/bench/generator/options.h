#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cowbell::load {

enum class KeyOrder : uint8_t { kUniform, kSequential, kZipf };

struct Options {
  // Throws std::invalid_argument with the usage.
  static Options parse(int count, char** words);

  uint64_t port = 6379;
  uint64_t server_pid = 0;
  uint64_t connections = 1;
  uint64_t pipeline = 1;
  // 0 is no limit.
  uint64_t requests = 0;
  double seconds = 0;
  double rate = 0;

  std::vector<std::string> commands;
  std::string on_miss;
  KeyOrder order = KeyOrder::kUniform;
  double zipf_exponent = 0.9;
  uint64_t keys = 1;
  uint64_t first_key = 0;
  uint64_t members = 16;
  uint64_t value_bytes = 32;
  uint64_t seed = 1;
};

}  // namespace cowbell::load
