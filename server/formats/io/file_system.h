#pragma once

// All that persistence asks of a disk. Any thread may call a FileSystem, and one thread may sync a
// File while another writes to it.

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/formats/io/bytes.h"

namespace cowbell {

// Reads go on from the start, and writes always go to the end.
class File : public ByteSource, public ByteSink {
 public:
  virtual Result<uint64_t> size() = 0;
  virtual Status skip_to(uint64_t offset) = 0;
  virtual Status truncate(uint64_t size) = 0;
  virtual Status sync() = 0;
  // Starts writing out everything from `offset` on, waits for what lies before it, and drops that
  // from the page cache. It spreads the work of a later sync(), and promises nothing itself.
  virtual Status write_back(uint64_t offset) = 0;
};

struct DiskSpace {
  uint64_t total = 0;
  uint64_t available = 0;
};

// Changes when a file is written to or another is copied over it, and not when it is renamed.
struct FileStamp {
  uint64_t size = 0;
  int64_t modified_ns = 0;

  bool operator==(const FileStamp&) const = default;
};

// Lasts until it is destroyed or the process ends.
class NameClaim {
 public:
  virtual ~NameClaim() = default;
};

class FileSystem {
 public:
  enum class Access {
    kRead,
    kAppend,   // To a file that exists.
    kReplace,  // Creates or empties it.
  };

  virtual ~FileSystem() = default;
  virtual Result<std::unique_ptr<File>> open(const std::string& path, Access access) = 0;
  virtual Status rename(const std::string& from, const std::string& to) = 0;
  // These two succeed if there is nothing to do.
  virtual Status remove(const std::string& path) = 0;
  virtual Status make_folder(const std::string& path) = 0;
  // Makes the creations, renames and removals in a folder survive a power cut.
  virtual Status sync_folder(const std::string& path) = 0;
  virtual Result<std::vector<std::string>> list(const std::string& folder) = 0;
  // Fails on anything but a regular file.
  virtual Result<FileStamp> stamp_of(const std::string& path) = 0;
  virtual Result<DiskSpace> space(const std::string& folder) = 0;
  virtual Result<std::string> working_folder() = 0;
  // Fails with EBUSY while anyone else has a claim on that name in that folder.
  virtual Result<std::unique_ptr<NameClaim>> claim(const std::string& folder,
                                                   const std::string& name) = 0;

  Result<uint64_t> size_of(const std::string& path);
  // Fails on a file of more than `limit` bytes.
  Result<std::string> read_whole(const std::string& path, size_t limit);
  // Replaces the file's contents and syncs them.
  Status write_whole(const std::string& path, std::string_view bytes);
  // The same by way of a draft, so that a crash leaves the old contents or the new.
  Status replace_whole(const std::string& path, const std::string& draft, std::string_view bytes);
};

FileSystem& real_file_system();

inline bool is_out_of_room(const Error& error) {
  return error.code == ENOSPC || error.code == EDQUOT || error.code == EFBIG;
}

// The two parts of an absolute path.
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }
inline std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Writes to a pipe or a socket, blocking or not, and fails if it takes nothing for `timeout_ms`.
class DescriptorSink final : public ByteSink {
 public:
  explicit DescriptorSink(int descriptor, int timeout_ms = -1)
      : descriptor_(descriptor), timeout_ms_(timeout_ms) {}
  Status write(std::string_view bytes) override;

 private:
  int descriptor_;
  int timeout_ms_;
};

}  // namespace cowbell
