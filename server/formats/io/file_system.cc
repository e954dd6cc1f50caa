#include "server/formats/io/file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <climits>

#include "common/descriptor.h"
#include "server/formats/io/checksum.h"

namespace cowbell {
namespace {

Status system_outcome(int returned, std::string_view verb, const std::string& path) {
  if (returned == 0) return {};
  const int code = errno;
  return fail_errno(fmt::format("cannot {} {}", verb, path), code);
}

Result<Descriptor> open_descriptor(const std::string& path, int flags) {
  Descriptor descriptor(open(path.c_str(), flags | O_CLOEXEC, 0644));
  COWBELL_TRY(system_outcome(descriptor ? 0 : -1, "open", path));
  return descriptor;
}

class RealFile final : public File {
 public:
  RealFile(Descriptor descriptor, std::string path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  Result<size_t> read(std::span<char> into) override {
    const ssize_t size = TEMP_FAILURE_RETRY(::read(descriptor_.get(), into.data(), into.size()));
    COWBELL_TRY(system_outcome(size < 0 ? -1 : 0, "read", path_));
    return size;
  }
  Status write(std::string_view bytes) override {
    const Status written = DescriptorSink(descriptor_.get()).write(bytes);
    return written ? written : fail_errno("cannot write " + path_, written.error().code);
  }
  Result<uint64_t> size() override {
    struct stat facts {};
    COWBELL_TRY(system_outcome(fstat(descriptor_.get(), &facts), "examine", path_));
    return facts.st_size;
  }
  Status skip_to(uint64_t offset) override {
    const off_t reached = lseek(descriptor_.get(), static_cast<off_t>(offset), SEEK_SET);
    return system_outcome(reached < 0 ? -1 : 0, "read", path_);
  }
  Status truncate(uint64_t size) override {
    return system_outcome(ftruncate(descriptor_.get(), static_cast<off_t>(size)), "cut", path_);
  }
  Status sync() override { return system_outcome(fdatasync(descriptor_.get()), "sync", path_); }
  Status write_back(uint64_t offset) override {
    const auto from = static_cast<off_t>(offset);
    COWBELL_TRY(sync_range(from, 0, SYNC_FILE_RANGE_WRITE));
    if (from == dropped_) return {};
    // An error that this reports is not reported again by the final sync.
    COWBELL_TRY(
        sync_range(dropped_, from - dropped_, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
    posix_fadvise(descriptor_.get(), dropped_, from - dropped_, POSIX_FADV_DONTNEED);
    dropped_ = from;
    return {};
  }

 private:
  Status sync_range(off_t from, off_t size, unsigned flags) {
    return system_outcome(sync_file_range(descriptor_.get(), from, size, flags), "sync", path_);
  }

  Descriptor descriptor_;
  std::string path_;
  off_t dropped_ = 0;
};

// A lock on one byte of the folder itself, chosen by the name. It leaves no file behind, and works
// where the folder is read-only.
class RealClaim final : public NameClaim {
 public:
  RealClaim(Descriptor folder, const std::string& name)
      : folder_(std::move(folder)), byte_(static_cast<off_t>(crc64(0, name) >> 2)) {}
  // Closing would not do: a child that has only just been forked shares the lock.
  ~RealClaim() override { control(F_OFD_SETLK, F_UNLCK); }

  // A folder takes only shared locks, so each claimant takes one and then looks for others.
  bool is_contested() {
    control(F_OFD_SETLK, F_RDLCK);
    return control(F_OFD_GETLK, F_WRLCK) == F_RDLCK;
  }

 private:
  int control(int command, int16_t type) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte_, .l_len = 1};
    fcntl(folder_.get(), command, &range);
    return range.l_type;
  }

  Descriptor folder_;
  off_t byte_;
};

class RealFileSystem final : public FileSystem {
 public:
  Result<std::unique_ptr<File>> open(const std::string& path, Access access) override {
    int flags = access == Access::kRead ? O_RDONLY : O_WRONLY | O_APPEND;
    if (access == Access::kReplace) flags |= O_CREAT | O_TRUNC;
    Result<Descriptor> descriptor = open_descriptor(path, flags);
    COWBELL_TRY(descriptor);
    if (access == Access::kRead) posix_fadvise(descriptor->get(), 0, 0, POSIX_FADV_SEQUENTIAL);
    return std::make_unique<RealFile>(std::move(*descriptor), path);
  }
  Status rename(const std::string& from, const std::string& to) override {
    return system_outcome(::rename(from.c_str(), to.c_str()), "rename a file to", to);
  }
  Status remove(const std::string& path) override {
    return system_outcome(unlink(path.c_str()) == 0 || errno == ENOENT ? 0 : -1, "remove", path);
  }
  Status make_folder(const std::string& path) override {
    return system_outcome(mkdir(path.c_str(), 0755) == 0 || errno == EEXIST ? 0 : -1, "create",
                          path);
  }
  Status sync_folder(const std::string& path) override {
    const Result<Descriptor> folder = open_descriptor(path, O_RDONLY | O_DIRECTORY);
    COWBELL_TRY(folder);
    // EINVAL: this kind of file system has nothing to sync for a folder.
    return system_outcome(fsync(folder->get()) == 0 || errno == EINVAL ? 0 : -1, "sync", path);
  }
  Result<std::vector<std::string>> list(const std::string& folder) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
    COWBELL_TRY(system_outcome(stream ? 0 : -1, "list", folder));
    std::vector<std::string> names;
    while (const dirent* entry = readdir(stream.get())) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    return names;
  }
  Result<FileStamp> stamp_of(const std::string& path) override {
    struct stat facts {};
    COWBELL_TRY(system_outcome(stat(path.c_str(), &facts), "examine", path));
    if (!S_ISREG(facts.st_mode)) return fail(path + " is not a regular file");
    return FileStamp{static_cast<uint64_t>(facts.st_size),
                     facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec};
  }
  Result<DiskSpace> space(const std::string& folder) override {
    struct statvfs facts {};
    COWBELL_TRY(system_outcome(statvfs(folder.c_str(), &facts), "examine", folder));
    return DiskSpace{facts.f_blocks * facts.f_frsize,
                     (geteuid() == 0 ? facts.f_bfree : facts.f_bavail) * facts.f_frsize};
  }
  Result<std::string> working_folder() override {
    std::array<char, PATH_MAX> path{};
    COWBELL_TRY(system_outcome(getcwd(path.data(), path.size()) != nullptr ? 0 : -1, "find",
                               "the working directory"));
    return path.data();
  }
  Result<std::unique_ptr<NameClaim>> claim(const std::string& folder,
                                           const std::string& name) override {
    Result<Descriptor> descriptor = open_descriptor(folder, O_RDONLY | O_DIRECTORY);
    COWBELL_TRY(descriptor);
    auto claim = std::make_unique<RealClaim>(std::move(*descriptor), name);
    if (!claim->is_contested()) return claim;
    return Failure(Error{fmt::format("another server is using {}/{}", folder, name), EBUSY});
  }
};

}  // namespace

FileSystem& real_file_system() {
  static RealFileSystem files;
  return files;
}

Result<uint64_t> FileSystem::size_of(const std::string& path) {
  return open(path, Access::kRead).and_then([](const auto& file) { return file->size(); });
}

Result<std::string> FileSystem::read_whole(const std::string& path, size_t limit) {
  const auto file = open(path, Access::kRead);
  COWBELL_TRY(file);
  std::string text;
  std::array<char, 4096> piece;
  while (text.size() <= limit) {
    const Result<size_t> size = (*file)->read(piece);
    COWBELL_TRY(size);
    if (*size == 0) return text;
    text.append(piece.data(), *size);
  }
  return fail(fmt::format("{} is longer than {} bytes", path, limit));
}

Status FileSystem::write_whole(const std::string& path, std::string_view bytes) {
  const auto file = open(path, Access::kReplace);
  COWBELL_TRY(file);
  COWBELL_TRY((*file)->write(bytes));
  return (*file)->sync();
}

Status FileSystem::replace_whole(const std::string& path, const std::string& draft,
                                 std::string_view bytes) {
  Status replaced = write_whole(draft, bytes).and_then([&] { return rename(draft, path); });
  if (!replaced) remove(draft);
  return replaced;
}

Status DescriptorSink::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (size >= 0) {
      bytes.remove_prefix(size);
    } else if (errno != EAGAIN) {
      return fail_errno("cannot write", errno);
    } else if (pollfd wanted{descriptor_, POLLOUT, 0}; poll(&wanted, 1, timeout_ms_) == 0) {
      return fail_errno("cannot write", ETIMEDOUT);
    }
  }
  return {};
}

}  // namespace cowbell
