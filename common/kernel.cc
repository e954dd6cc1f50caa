#include "common/kernel.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/descriptor.h"

namespace cowbell {
namespace {

constexpr const char* kThpFolder = "/sys/kernel/mm/transparent_hugepage/";

std::optional<int64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  int64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

// From a line such as "always [madvise] never".
std::optional<std::string> read_choice(const std::string& path) {
  const std::string choices = read_file(path).value_or("");
  const size_t open = choices.find('[');
  const size_t close = choices.find(']', open);
  if (close == std::string::npos) return std::nullopt;
  return choices.substr(open + 1, close - open - 1);
}

int64_t reclaimable_zfs_cache(const std::string& root) {
  const std::string figures = read_file(root + "/proc/spl/kstat/zfs/arcstats").value_or("");
  // Each line is a name, a type of one digit, and the figure.
  const auto figure = [&](std::string_view name) -> int64_t {
    const size_t line = figures.find(name);
    if (line == std::string::npos) return 0;
    const size_t type = figures.find_first_not_of(' ', line + name.size());
    return type == std::string::npos ? 0 : leading_number(&figures[type + 1]).value_or(0);
  };
  return std::max<int64_t>(figure("\nsize ") - figure("\nc_min "), 0);
}

}  // namespace

Result<std::string> read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail_errno("cannot open " + path, errno);
  std::string text;
  std::array<char, 16384> piece;
  while (const ssize_t size = read(file.get(), piece.data(), piece.size())) {
    if (size < 0) return fail_errno("cannot read " + path, errno);
    text.append(piece.data(), size);
  }
  return text;
}

std::optional<int64_t> number_after(std::string_view text, std::string_view name) {
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    if (at == 0 || text[at - 1] == '\n') return leading_number(text.substr(at + name.size()));
  }
  return std::nullopt;
}

std::optional<int64_t> read_number(const std::string& path) {
  return leading_number(read_file(path).value_or(""));
}

KernelVersion KernelVersion::read(const std::string& root) {
  const std::string release = read_file(root + "/proc/sys/kernel/osrelease").value_or("");
  return {static_cast<int>(leading_number(release).value_or(0)),
          static_cast<int>(leading_number(release.substr(release.find('.') + 1)).value_or(0))};
}

std::optional<std::string> read_thp_mode(const std::string& root) {
  return read_choice(root + kThpFolder + "enabled");
}

std::optional<std::string> read_huge_page_mode(const std::string& root) {
  const std::string kilobytes = std::to_string(read_huge_page_bytes(root) / 1024);
  std::optional<std::string> own =
      read_choice(root + kThpFolder + "hugepages-" + kilobytes + "kB/enabled");
  return own && own != "inherit" ? own : read_thp_mode(root);
}

int64_t read_huge_page_bytes(const std::string& root) {
  // A huge page stands in for one page of eight-byte page table entries.
  const int64_t page = sysconf(_SC_PAGESIZE);
  return read_number(root + kThpFolder + "hpage_pmd_size").value_or(page / 8 * page);
}

// The kernel checks the advice before it sees that the range is empty.
bool kernel_can_collapse() { return madvise(nullptr, 0, kMadviseCollapse) == 0; }

std::optional<HostMemory> HostMemory::read(const std::string& root) {
  const std::string figures = read_file(root + "/proc/meminfo").value_or("");
  if (!number_after(figures, "MemAvailable:")) return std::nullopt;
  const auto bytes = [&](const char* name) {
    return number_after(figures, name).value_or(0) * 1024;
  };
  return HostMemory{bytes("MemTotal:"), bytes("MemAvailable:") + reclaimable_zfs_cache(root),
                    bytes("SwapTotal:"), bytes("SwapFree:")};
}

int64_t physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

}  // namespace cowbell
