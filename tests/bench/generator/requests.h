#pragma once

// Each command is encoded once, with slots of fixed width. A request is then a copy and a few
// patches, which costs far less than any server's answer to it.

#include <cstdint>
#include <string>
#include <vector>

#include "common/random.h"
#include "tests/bench/generator/options.h"

namespace cowbell::load {

class Requests {
 public:
  explicit Requests(const Options& options);

  // Appends the next command in turn, and returns its first key.
  uint64_t append_next(std::string& output);
  void append_on_miss(std::string& output, uint64_t key);

 private:
  enum class SlotKind : uint8_t { kKey, kMember, kValue };
  struct Slot {
    SlotKind kind;
    size_t offset;
  };
  struct Template {
    std::string encoded;
    std::vector<Slot> slots;
  };

  Template compile(const std::string& text) const;
  void append(std::string& output, const Template& command, uint64_t first_key);
  uint64_t next_key();

  const Options& options_;
  Random random_;
  std::string noise_;  // Values are cut from this, so they do not compress.
  std::vector<double> zipf_sums_;
  std::vector<Template> commands_;
  Template on_miss_;
  size_t turn_ = 0;
  uint64_t sequence_ = 0;
};

}  // namespace cowbell::load
