#include "server/config/config_text.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "common/descriptor.h"

namespace cowbell {
namespace {

bool write_and_sync(const Descriptor& file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file.get(), contents.data(), contents.size());
    if (written < 0) return false;
    contents.remove_prefix(written);
  }
  return fsync(file.get()) == 0;
}

}  // namespace

Result<std::string> read_config_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail_errno("cannot read " + path, errno);
  std::string text;
  std::array<char, 16384> block;
  while (text.size() <= kLargestConfigFile) {
    const ssize_t got = read(file.get(), block.data(), block.size());
    if (got < 0) return fail_errno("cannot read " + path, errno);
    if (got == 0) return text;
    text.append(block.data(), got);
  }
  return fail(fmt::format("{} is larger than {} MiB", path, kLargestConfigFile >> 20));
}

Status replace_config_file(const std::string& path, std::string_view contents) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) return fail_errno("cannot find " + path, error.value());
  std::string temporary = target.string() + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot create a file beside " + path, errno);
  if (struct stat old{}; stat(target.c_str(), &old) == 0) {
    // Only root may give a file away. Anyone else keeps it, and with it the right to read it.
    std::ignore = fchown(file.get(), old.st_uid, old.st_gid);
    fchmod(file.get(), old.st_mode & 0777);
  }
  if (!write_and_sync(file, contents) || rename(temporary.c_str(), target.c_str()) != 0) {
    const int code = errno;
    unlink(temporary.c_str());
    return fail_errno("cannot write " + path, code);
  }
  const Descriptor folder(open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (!folder || fsync(folder.get()) != 0)
    return fail_errno("cannot sync the folder of " + path, errno);
  return {};
}

std::vector<std::string_view> split_lines(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(end);
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

bool is_blank_or_comment(std::string_view line) {
  const size_t start = line.find_first_not_of(" \t\v\f");
  return start == line.npos || line[start] == '#';
}

Result<std::vector<ConfigLine>> parse_config_text(std::string_view text, std::string_view name) {
  if (text.find('\0') != text.npos) {
    return fail(
        fmt::format("{} holds NUL bytes: it is binary or UTF-16, and must be UTF-8 text", name));
  }
  std::vector<ConfigLine> lines;
  size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    if (is_blank_or_comment(line)) continue;
    std::string origin = fmt::format("{}:{}", name, number);
    auto words = split_words(line);
    if (!words) return fail(origin + ": unbalanced quotes");
    lines.push_back({std::move(*words), std::move(origin)});
  }
  return lines;
}

Result<std::vector<ConfigLine>> parse_options(Arguments options) {
  std::vector<ConfigLine> lines;
  for (const std::string_view option : options) {
    // A value may itself start with two dashes. Only --save may come without one.
    const bool needs_value = !lines.empty() && lines.back().words.size() == 1 &&
                             !equals_ignoring_case(lines.back().words[0], "save");
    if (option.starts_with("--") && !needs_value) {
      auto words = split_words(option.substr(2));
      if (!words || words->empty())
        return fail("command line: an option has no name, or unbalanced quotes");
      lines.push_back({std::move(*words), "command line"});
    } else if (lines.empty()) {
      return fail("command line: give one configuration file first, then --directive value");
    } else {
      lines.back().words.emplace_back(option);
    }
  }
  for (ConfigLine& line : lines) {
    if (line.words.size() == 1 && equals_ignoring_case(line.words[0], "save"))
      line.words.emplace_back();
  }
  return lines;
}

}  // namespace cowbell
