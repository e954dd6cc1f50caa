#pragma once

// Files in the style of redis.conf, which ACL files share.

#include <string>
#include <vector>

#include "common/result.h"
#include "common/text.h"

namespace cowbell {

struct ConfigLine {
  std::vector<std::string> words;  // At least one.
  std::string origin;
};

inline constexpr size_t kLargestConfigFile = size_t{16} << 20;

Result<std::string> read_config_file(const std::string& path);
// A crash leaves the old contents or the new. Keeps the file's mode and owner, and any link to it.
Status replace_config_file(const std::string& path, std::string_view contents);

// Without line endings or a byte order mark.
std::vector<std::string_view> split_lines(std::string_view text);
bool is_blank_or_comment(std::string_view line);
Result<std::vector<ConfigLine>> parse_config_text(std::string_view text, std::string_view name);
// `--name value...`, repeated.
Result<std::vector<ConfigLine>> parse_options(Arguments options);

}  // namespace cowbell
