#include "agent/model/thp_verdict.h"

#include <fmt/core.h>

namespace cowbell::agent {
namespace {

// The kernel's default: half of a huge page. Above it, khugepaged rebuilds ranges that a save's
// child still shares almost whole.
constexpr int64_t kDefaultMaxPtesShared = 256;

bool mode_grants(const std::optional<std::string>& mode, bool asks) {
  return mode == "always" || (asks && mode == "madvise");
}

}  // namespace

ThpVerdict ThpVerdict::judge(const Host& host, const ProcessStatus& status, bool asks) {
  const ThpSettings& thp = host.thp;
  constexpr const char* kBasePages = "Forks copy a page-table entry for every base page.";
  if (!thp.mode) {
    return {Kind::kUnsupported, fmt::format("This kernel has no THP. {}", kBasePages)};
  }
  if (status.thp_enabled == false) {
    return {Kind::kOptedOut,
            fmt::format("The process opted out of huge pages, so THP={} does not apply to it. {}",
                        *thp.mode, kBasePages),
            *thp.mode == "always" && host.kernel.collapses_on_request()
                ? "Set THP to madvise and restart the server; the collapse knob can then speed up "
                  "its forks."
                : ""};
  }
  if (mode_grants(thp.huge_page_mode, asks)) {
    if (!host.kernel.splits_shared_huge_pages()) {
      return {Kind::kCopiesHugePages,
              "On this kernel, one write to a huge page during a save copies all 2 MB of it.",
              "echo never > /sys/kernel/mm/transparent_hugepage/enabled, and restart the server."};
    }
    if (thp.max_ptes_shared.value_or(0) > kDefaultMaxPtesShared) {
      return {
          Kind::kCollapsesShared,
          fmt::format("With max_ptes_shared at {}, khugepaged rebuilds huge pages that a save's "
                      "child still shares, and copies 2 MB for each.",
                      *thp.max_ptes_shared),
          "echo 256 > /sys/kernel/mm/transparent_hugepage/khugepaged/max_ptes_shared"};
    }
  }
  if (thp.huge_page_mode == "always") {
    return {Kind::kAlways,
            "The process gets huge pages without asking. On this kernel a write during a save "
            "splits one and copies a single base page, but sparse huge pages waste memory and a "
            "fault may wait for compaction.",
            "echo madvise > /sys/kernel/mm/transparent_hugepage/enabled"};
  }
  if (!mode_grants(thp.huge_page_mode, asks)) {
    for (auto size = thp.size_modes.rbegin(); size != thp.size_modes.rend(); ++size) {
      if (!mode_grants(size->second, asks)) continue;
      return {Kind::kSmallSizes,
              fmt::format("The process gets pages of up to {} kB, but none of 2 MB. {}",
                          size->first / 1024, kBasePages)};
    }
  }
  if (thp.huge_page_mode == "madvise") {
    return {Kind::kOnRequest,
            asks ? "The server asks for huge pages, which keep its forks short. A write during a "
                   "save copies a single base page."
                 : "Huge pages are given only on request, and this server is not known to ask."};
  }
  return {Kind::kNever, fmt::format("Huge pages are off. {}", kBasePages)};
}

}  // namespace cowbell::agent
