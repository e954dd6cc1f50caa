#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/sources/process.h"

namespace cowbell::agent {

inline constexpr uint64_t kHugePageBytes = 2 << 20;

// Another process's private memory, in aligned ranges of one huge page, named by their address.
class HeapPages {
 public:
  static Result<std::unique_ptr<HeapPages>> open(const std::string& root,
                                                 std::shared_ptr<const Process> process);
  virtual ~HeapPages() = default;

  virtual Result<std::vector<uint64_t>> ranges() = 0;
  // How much of the range is resident and shared with nobody. A collapse adds the rest.
  virtual uint64_t own_bytes(uint64_t range) = 0;
  virtual bool has_child() = 0;
  // The least of the host's and the cgroup's, now.
  virtual int64_t headroom_bytes() = 0;
  // Of `count` neighbours. Returns 0, or errno. A range that is huge already costs almost nothing.
  virtual int collapse(uint64_t first, size_t count) = 0;
  // The reverse, which copies nothing and frees the parts that are no longer mapped.
  virtual int split(uint64_t range) = 0;
};

// The ranges inside the writable anonymous mappings that /proc/PID/maps lists.
std::vector<uint64_t> anonymous_ranges(std::string_view maps);

}  // namespace cowbell::agent
