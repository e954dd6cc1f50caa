#include "agent/sources/foreign_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>

#include "common/kernel.h"

namespace cowbell::agent {

Result<Descriptor> locate_file_of(const std::string& root, const Process& process,
                                  const std::string& path) {
  const std::string its_root = fmt::format("{}/proc/{}/root", root, process.pid());
  const Descriptor folder(open(its_root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return fail_errno("cannot open " + its_root, errno);
  const open_how how{.flags = O_PATH | O_CLOEXEC,
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  Descriptor file(
      static_cast<int>(syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof(how))));
  if (!file) return fail_errno("cannot open " + path, errno);
  if (!process.alive()) return fail_errno("cannot open " + path, ESRCH);
  return file;
}

Result<std::string> read_file_of(const std::string& root, const Process& process,
                                 const std::string& path) {
  constexpr off_t kLargestBytes = 4 << 20;
  const Result<Descriptor> file = locate_file_of(root, process, path);
  COWBELL_TRY(file);
  struct stat status {};
  if (fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
      status.st_size > kLargestBytes) {
    return fail(path + " is not a regular file of up to 4 MB");
  }
  return read_file(fmt::format("/proc/self/fd/{}", file->get()));
}

}  // namespace cowbell::agent
