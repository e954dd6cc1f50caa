#pragma once

// What transparent huge pages mean for one process on this kernel. The host's mode alone does not
// say: the process may have opted out, each page size has its own mode, and kernels differ.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "agent/sources/host.h"
#include "agent/sources/process.h"

namespace cowbell::agent {

struct ThpVerdict {
  enum class Kind : uint8_t {
    kUnsupported,
    kNever,
    kOptedOut,
    kSmallSizes,
    kOnRequest,
    kAlways,
    kCopiesHugePages,
    kCollapsesShared,
  };
  static constexpr std::array<std::string_view, 8> kNames{
      "unsupported", "never",  "opted_out",         "small_sizes",
      "on_request",  "always", "copies_huge_pages", "collapses_shared"};

  // `asks`: whether the process is known to ask for huge pages with madvise.
  static ThpVerdict judge(const Host& host, const ProcessStatus& status, bool asks);

  std::string_view name() const { return kNames[size_t(kind)]; }
  bool harmful() const { return kind == Kind::kCopiesHugePages || kind == Kind::kCollapsesShared; }

  Kind kind = Kind::kUnsupported;
  std::string meaning;
  std::string fix;  // Empty if there is nothing to do.
};

}  // namespace cowbell::agent
