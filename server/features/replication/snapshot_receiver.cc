#include "server/features/replication/snapshot_receiver.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "common/numbers.h"
#include "common/text.h"
#include "server/formats/io/file_system.h"

namespace cowbell {

Result<Descriptor> open_scratch_file(bool in_memory) {
  std::string name = "temp-sync-XXXXXX";
  Descriptor file(in_memory ? memfd_create("sync", MFD_CLOEXEC) : mkostemp(name.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot create a file for the snapshot", errno);
  if (!in_memory) unlink(name.c_str());
  return file;
}

Result<SnapshotReceiver> SnapshotReceiver::begin(std::string_view header, bool in_memory) {
  SnapshotReceiver receiver;
  const std::optional<int64_t> size =
      header.starts_with('$') ? parse_int64(header.substr(1)) : std::nullopt;
  if (size && *size > 0) {
    receiver.size_ = *size;
  } else if (header.starts_with("$EOF:") && header.size() == 5 + kMarkLength) {
    receiver.mark_ = header.substr(5);
  } else {
    return fail("a snapshot was expected, not " + quote(header.substr(0, 200)));
  }
  Result<Descriptor> file = open_scratch_file(in_memory);
  COWBELL_TRY(file);
  receiver.file_ = std::move(*file);
  receiver.in_memory_ = in_memory;
  return receiver;
}

Result<size_t> SnapshotReceiver::receive(std::string_view bytes) {
  size_t payload = 0;
  if (size_) {
    payload = std::min<uint64_t>(bytes.size(), *size_ - received_);
    complete_ = received_ + payload == *size_;
  } else if (const void* mark = memmem(bytes.data(), bytes.size(), mark_.data(), mark_.size())) {
    payload = static_cast<const char*>(mark) - bytes.data();
    complete_ = true;
  } else {
    payload = bytes.size() - std::min(bytes.size(), kMarkLength);
  }
  COWBELL_TRY(DescriptorSink(file_.get()).write(bytes.substr(0, payload)));
  received_ += payload;
  return payload + (complete_ ? mark_.size() : 0);
}

Result<size_t> SnapshotReceiver::read(std::span<char> into) {
  const ssize_t size = pread(file_.get(), into.data(), into.size(), static_cast<off_t>(read_));
  if (size < 0) return fail_errno("cannot read the snapshot back", errno);
  read_ += size;
  if (in_memory_)
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(read_));
  return size;
}

}  // namespace cowbell
