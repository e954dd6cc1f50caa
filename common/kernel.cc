#include "common/kernel.h"

#include <fcntl.h>
#include <unistd.h>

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
  std::optional<std::string> own = read_choice(root + kThpFolder + "hugepages-2048kB/enabled");
  return own && own != "inherit" ? own : read_thp_mode(root);
}

int64_t physical_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

}  // namespace cowbell
