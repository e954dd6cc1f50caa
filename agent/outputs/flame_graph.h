#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace cowbell::agent {

// A weight, such as faults or time, by stack, whose outermost frame is first.
using Stacks = std::map<std::vector<std::string>, uint64_t>;

// A frame that neighbouring stacks share, from `start` to `end` in weight.
struct FlameBox {
  std::string_view name;
  size_t depth = 0;
  uint64_t start = 0;
  uint64_t end = 0;
};

// The first box holds all, and each comes before those that it calls.
std::vector<FlameBox> merge_frames(const Stacks& stacks);
// A line for each stack, as "main;outer;inner 12", which other flame graph tools read.
std::string folded_text(const Stacks& stacks);
// An SVG image without scripts. Each frame's tooltip has its whole name and its share.
std::string flame_graph(const Stacks& stacks, const std::string& title, std::string_view unit);
// Follows no link, since root may run this in a folder where others can plant one.
Status write_report_file(const std::string& path, std::string_view text);

}  // namespace cowbell::agent
