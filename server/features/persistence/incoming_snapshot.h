#pragma once

// A snapshot on its way in from a primary. The file worker writes it to wherever it will stay, as
// the RDB file and as the AOF's base, so that storing it takes only a rename once it has loaded.

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "server/features/persistence/storage.h"
#include "server/formats/io/bytes.h"
#include "server/store/memory/buffer.h"

namespace cowbell {

class Host;

class IncomingSnapshot final : public ByteSink, public ByteSource {
 public:
  // Temporary paths. With none, the snapshot stays in memory.
  struct Places {
    std::string rdb;
    std::string aof_base;
    std::string scratch;  // For a server that stores nothing. The file loses its name at once.
  };

  IncomingSnapshot(const Storage& storage, Host& host, Places places);
  // Deletes the files that `places` still names.
  ~IncomingSnapshot() override;

  Status write(std::string_view bytes) override;
  // The disk is behind, so the sender should wait. The host is woken when that changes.
  bool is_congested() const;
  // After the last byte.
  void finish();
  // Nothing until the files are synced.
  std::optional<Status> outcome() const;

  // Once the outcome is good.
  Result<size_t> read(std::span<char> into) override;
  uint64_t size() const { return size_; }

  Places places;  // Whoever takes a file over clears its path.

 private:
  struct Files;

  void hand_over();

  Storage storage_;
  Host& host_;
  std::shared_ptr<Files> files_;  // Null while it stays in memory.
  std::deque<Buffer> pieces_;
  uint64_t size_ = 0;
};

}  // namespace cowbell
