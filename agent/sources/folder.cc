#include "agent/sources/folder.h"

#include <dirent.h>

#include <cerrno>

namespace cowbell::agent {

Result<std::vector<std::string>> names_in(const std::string& folder) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return fail_errno("cannot list " + folder, errno);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(listing);
  return names;
}

}  // namespace cowbell::agent
