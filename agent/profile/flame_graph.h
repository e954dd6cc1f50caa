#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace cowbell::agent {

// Faults by stack, whose outermost frame is first.
using Stacks = std::map<std::vector<std::string>, uint64_t>;

// A line for each stack, as "main;outer;inner 12", which other flame graph tools read.
std::string folded_text(const Stacks& stacks);
// An SVG image without scripts. Each frame's tooltip has its whole name and its share.
std::string flame_graph(const Stacks& stacks, const std::string& title);

}  // namespace cowbell::agent
