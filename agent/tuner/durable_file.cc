#include "agent/tuner/durable_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "common/descriptor.h"

namespace cowbell::agent {
namespace {

Status sync_folder(const std::string& folder) {
  const Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened || fsync(opened.get()) != 0) return fail_errno("cannot sync " + folder, errno);
  return {};
}

}  // namespace

Status give_to_owner_of(const std::string& folder, int descriptor) {
  if (geteuid() != 0) return {};
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0 || fchown(descriptor, status.st_uid, status.st_gid) != 0) {
    return fail_errno("cannot hand a file to the owner of " + folder, errno);
  }
  return {};
}

Status replace_file(const std::string& folder, const std::string& name, std::string_view content) {
  const std::string path = folder + "/" + name;
  const std::string draft = path + ".new";
  // Root may be writing in the agent's folder, so it follows no link that it finds there.
  unlink(draft.c_str());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return fail_errno("cannot write " + path, errno);
  COWBELL_TRY(give_to_owner_of(folder, file.get()));
  while (!content.empty()) {
    const ssize_t written = write(file.get(), content.data(), content.size());
    if (written < 0) return fail_errno("cannot write " + path, errno);
    content.remove_prefix(written);
  }
  if (fchmod(file.get(), 0644) != 0 || fsync(file.get()) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    return fail_errno("cannot write " + path, errno);
  }
  return sync_folder(folder);
}

Status make_folder(const std::string& folder) {
  if (mkdir(folder.c_str(), 0755) != 0) {
    return errno == EEXIST ? Status() : fail_errno("cannot make " + folder, errno);
  }
  if (chmod(folder.c_str(), 0755) != 0) return fail_errno("cannot make " + folder, errno);
  return sync_folder(folder + "/..");
}

}  // namespace cowbell::agent
