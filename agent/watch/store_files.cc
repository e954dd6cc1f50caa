#include "agent/watch/store_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cstdint>
#include <cstdio>

#include "common/descriptor.h"

namespace cowbell::agent {
namespace {

Status write_text(const std::string& path, int flags, std::string_view text) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0640));
  if (!file) return fail_errno("cannot open " + path, errno);
  while (!text.empty()) {
    const ssize_t size = ::write(file.get(), text.data(), text.size());
    if (size < 0) return fail_errno("cannot write " + path, errno);
    text.remove_prefix(size);
  }
  if ((flags & O_APPEND) == 0 && fdatasync(file.get()) != 0) {
    return fail_errno("cannot sync " + path, errno);
  }
  return {};
}

}  // namespace

std::string file_name_for(std::string_view target) {
  std::string readable;
  uint32_t hash = 2166136261;
  for (const char character : target) {
    const auto byte = static_cast<unsigned char>(character);
    hash = (hash ^ byte) * 16777619;
    if (std::isalnum(byte) != 0 || byte == '.') {
      readable += character;
    } else if (!readable.ends_with('-')) {
      readable += '-';
    }
  }
  return fmt::format("{}-{:08x}.jsonl", readable.substr(0, 120), hash);
}

Status append_to_store_file(const std::string& path, std::string_view text) {
  return write_text(path, O_APPEND, text);
}

Status replace_store_file(const std::string& path, std::string_view text) {
  const std::string draft = path + ".new";
  COWBELL_TRY(write_text(draft, O_CREAT | O_TRUNC, text));
  if (rename(draft.c_str(), path.c_str()) != 0) return fail_errno("cannot replace " + path, errno);
  return {};
}

}  // namespace cowbell::agent
