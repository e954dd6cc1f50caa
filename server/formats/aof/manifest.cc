#include "server/formats/aof/manifest.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/numbers.h"
#include "common/text.h"

namespace cowbell::aof {
namespace {

constexpr int64_t kHighestSequence = int64_t{1} << 62;

bool is_plain_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

Status add_manifest_line(Manifest& manifest, std::string_view line, std::set<std::string>& names) {
  const auto words = split_words(line);
  if (!words) return fail("its quotes are unbalanced");
  if (words->size() % 2 != 0) return fail("it is not made of names and values");
  ListedFile file;
  std::string type;
  for (size_t i = 0; i < words->size(); i += 2) {
    // Later versions of Redis add other names.
    const std::string name = to_lower((*words)[i]);
    const std::string& value = (*words)[i + 1];
    if (name == "file") file.name = value;
    if (name == "seq") file.sequence = parse_int64(value).value_or(0);
    if (name == "type") type = to_lower(value);
  }
  if (!is_plain_file_name(file.name)) return fail("`file` must be a name in the same folder");
  if (file.sequence < 1 || file.sequence > kHighestSequence) {
    return fail("`seq` must be a positive number");
  }
  if (!names.insert(file.name).second) return fail(quote(file.name) + " is listed twice");
  if (type == "b") {
    if (manifest.base) return fail("it is a second base");
    manifest.base = std::move(file);
  } else if (type == "i") {
    if (!manifest.increments.empty() && manifest.increments.back().sequence >= file.sequence) {
      return fail("the increments are out of order");
    }
    manifest.increments.push_back(std::move(file));
  } else if (type == "h") {
    manifest.history.push_back(std::move(file));
  } else {
    return fail("`type` must be b, i or h");
  }
  return {};
}

std::string manifest_line(const ListedFile& file, char type) {
  const bool plain = std::all_of(file.name.begin(), file.name.end(), [](char letter) {
    return letter > ' ' && letter < 0x7F && letter != '"' && letter != '\'' && letter != '\\';
  });
  return fmt::format("file {} seq {} type {}\n", plain ? file.name : quote(file.name),
                     file.sequence, type);
}

}  // namespace

Result<Manifest> Manifest::parse(std::string_view text) {
  Manifest manifest;
  std::set<std::string> names;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const size_t first = line.find_first_not_of(" \t\r");
    if (first == std::string_view::npos || line[first] == '#') continue;
    if (const Status added = add_manifest_line(manifest, line, names); !added) {
      return fail(fmt::format("line {}: {}", number, added.error().message));
    }
  }
  if (!manifest.base && manifest.increments.empty()) return fail("it lists no file to load");
  return manifest;
}

std::string Manifest::text() const {
  std::string text = base ? manifest_line(*base, 'b') : "";
  for (const ListedFile& file : history) text += manifest_line(file, 'h');
  for (const ListedFile& file : increments) text += manifest_line(file, 'i');
  return text;
}

std::vector<std::string> Manifest::live_names() const {
  std::vector<std::string> names;
  if (base) names.push_back(base->name);
  for (const ListedFile& file : increments) names.push_back(file.name);
  return names;
}

bool Manifest::is_live(std::string_view name) const {
  const auto named = [name](const ListedFile& file) { return file.name == name; };
  return (base && named(*base)) || std::any_of(increments.begin(), increments.end(), named);
}

}  // namespace cowbell::aof
