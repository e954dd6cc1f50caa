#include "agent/sources/kernel/mapped_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <sstream>

#include "common/kernel.h"

namespace cowbell::agent {
namespace {

constexpr size_t kMostMappedFiles = 256;

std::string folder_of_process(int pid) { return "/proc/" + std::to_string(pid); }

Descriptor place_of(const std::string& path) {
  return Descriptor(open(path.c_str(), O_PATH | O_CLOEXEC));
}

// Merely opening a device or a pipe may act on it, or wait for ever.
Result<Descriptor> open_if_plain(const Descriptor& place, const std::string& name) {
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return fail_errno("cannot open " + name, errno);
  if (!S_ISREG(status.st_mode)) return fail(name + " is not a file");
  Descriptor file(open(("/proc/self/fd/" + std::to_string(place.get())).c_str(),
                       O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return fail_errno("cannot open " + name, errno);
  return file;
}

}  // namespace

Result<std::vector<MappedFile>> mapped_code(int pid) {
  const Result<std::string> maps = read_file(folder_of_process(pid) + "/maps");
  COWBELL_TRY(maps);
  std::vector<MappedFile> files;
  bool last_has_code = true;
  std::istringstream lines(*maps);
  for (std::string line; std::getline(lines, line) && files.size() < kMostMappedFiles;) {
    const size_t path = line.find('/');
    if (path == std::string::npos) continue;
    std::istringstream fields(line);
    uint64_t start = 0;
    uint64_t end = 0;
    std::string permissions;
    (fields >> std::hex >> start).ignore() >> end >> permissions;
    if (files.empty() || files.back().path != line.substr(path)) {
      if (!std::exchange(last_has_code, false)) files.pop_back();
      // Unlike maps, map_files does not pad an address.
      std::ostringstream range;
      range << std::hex << start << '-' << end;
      files.push_back({line.substr(path), start, end, range.str()});
    }
    files.back().end = end;
    last_has_code |= permissions.find('x') != std::string::npos;
  }
  if (!last_has_code) files.pop_back();
  return files;
}

Result<Descriptor> open_mapped_file(int pid, const MappedFile& file) {
  const std::string process = folder_of_process(pid);
  // These two reach a file that an upgrade has since replaced. The first takes CAP_SYS_ADMIN.
  if (const Descriptor mapped = place_of(process + "/map_files/" + file.first_range)) {
    return open_if_plain(mapped, file.path);
  }
  std::error_code ignored;
  if (std::filesystem::read_symlink(process + "/exe", ignored) == file.path) {
    return open_program(pid);
  }
  // A step at a time, because the unit's RestrictSUIDSGID forbids openat2.
  Descriptor place = place_of(process + "/root");
  for (const std::filesystem::path& step : std::filesystem::path(file.path).relative_path()) {
    if (!place) break;
    place = Descriptor(openat(place.get(), step.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }
  return open_if_plain(place, file.path);
}

Result<Descriptor> open_program(int pid) {
  const std::string path = folder_of_process(pid) + "/exe";
  return open_if_plain(place_of(path), path);
}

}  // namespace cowbell::agent
