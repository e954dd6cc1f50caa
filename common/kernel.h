#pragma once

// What /proc and /sys say of the kernel. Each takes the folder that holds them: "" on a real host.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/result.h"

namespace cowbell {

Result<std::string> read_file(const std::string& path);

// The number after `name` at the start of a line, as in meminfo, status and memory.stat.
std::optional<int64_t> number_after(std::string_view text, std::string_view name);
std::optional<int64_t> read_number(const std::string& path);

struct KernelVersion {
  int major = 0;
  int minor = 0;

  static KernelVersion read(const std::string& root);
  auto operator<=>(const KernelVersion&) const = default;

  // Before this, one write to a huge page that a child shares copies all of it.
  bool splits_shared_huge_pages() const { return *this >= KernelVersion{5, 8}; }
  bool collapses_on_request() const { return *this >= KernelVersion{6, 1}; }
};

// "always", "madvise" or "never"; nothing if the kernel has no THP.
std::optional<std::string> read_thp_mode(const std::string& root);
// The same for huge pages of the full size, whose own setting overrides the general one from
// Linux 6.8 on.
std::optional<std::string> read_huge_page_mode(const std::string& root);

// 2 MB where pages are 4 KB. On arm64 it is 32 MB with pages of 16 KB, and 512 MB with 64 KB.
int64_t read_huge_page_bytes(const std::string& root);

inline constexpr int kMadviseCollapse = 25;  // Debian 12's libc does not name it.
// Whether the running kernel knows MADV_COLLAPSE. It came with Linux 6.1, and to some older ones.
bool kernel_can_collapse();

struct HostMemory {
  static std::optional<HostMemory> read(const std::string& root);

  int64_t total_bytes = 0;
  // MemAvailable, and what ZFS's cache would give up, which the kernel does not count in it.
  int64_t available_bytes = 0;
  int64_t swap_bytes = 0;
  int64_t free_swap_bytes = 0;
};

int64_t physical_memory_bytes();

}  // namespace cowbell
