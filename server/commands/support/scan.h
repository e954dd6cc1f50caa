#pragma once

// What SCAN, HSCAN, SSCAN and ZSCAN share.

#include <optional>
#include <string>
#include <vector>

#include "server/core/call.h"

namespace cowbell {

// Refuses what is not a cursor.
uint64_t to_cursor(std::string_view word);

class Scan {
 public:
  // Reads the options from word `first` on. Only SCAN itself takes TYPE.
  Scan(Call& call, size_t first);

  const std::optional<std::string_view>& type() const { return type_; }
  // Whether HSCAN has NOVALUES, or ZSCAN has NOSCORES.
  bool names_only() const { return names_only_; }

  // Counts an element as seen, and says whether MATCH lets it through.
  bool admits(std::string_view name);
  void add(std::string_view word);

  // Calls `step`, which returns the next cursor, until COUNT is met or the scan ends. Then replies.
  void run(uint64_t cursor, FunctionRef<uint64_t(uint64_t)> step);

 private:
  Call& call_;
  std::optional<std::string_view> pattern_;
  std::optional<std::string_view> type_;
  uint64_t wanted_ = 10;
  uint64_t seen_ = 0;
  bool names_only_ = false;
  Reply found_;
  size_t found_words_ = 0;
};

}  // namespace cowbell
