#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"

namespace cowbell::aof {

struct ListedFile {
  std::string name;
  int64_t sequence = 0;
};

// Lines of `file NAME seq NUMBER type b|h|i`.
struct Manifest {
  static constexpr size_t kMaxBytes = size_t{1} << 20;

  // An error names the line.
  static Result<Manifest> parse(std::string_view text);
  std::string text() const;

  // In load order: the base, then the increments.
  std::vector<std::string> live_names() const;
  bool is_live(std::string_view name) const;

  std::optional<ListedFile> base;
  std::vector<ListedFile> increments;
  std::vector<ListedFile> history;  // Replaced, and to be deleted.
};

}  // namespace cowbell::aof
