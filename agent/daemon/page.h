#pragma once

#include <optional>
#include <string_view>

namespace cowbell::agent {

struct PageFile {
  std::string_view contents;
  const char* type;
};

// The files of the status page, which are part of the program.
std::optional<PageFile> page_file(std::string_view path);

}  // namespace cowbell::agent
