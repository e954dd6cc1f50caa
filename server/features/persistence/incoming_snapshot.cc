#include "server/features/persistence/incoming_snapshot.h"

#include <atomic>
#include <vector>

#include "server/core/host.h"
#include "server/formats/io/file_system.h"

namespace cowbell {
namespace {

constexpr size_t kIncomingPieceBytes = size_t{1} << 20;
constexpr size_t kMostQueuedPieces = 8;
constexpr uint64_t kIncomingWriteBackBytes = uint64_t{4} << 20;

}  // namespace

// The file worker's, until `done`.
struct IncomingSnapshot::Files {
  Status open(FileSystem& files, const Places& paths) {
    for (const std::string& path : {paths.rdb, paths.aof_base, paths.scratch}) {
      if (path.empty()) continue;
      auto writer = files.open(path, FileSystem::Access::kReplace);
      COWBELL_TRY(writer);
      writers.push_back(std::move(*writer));
      auto opened = files.open(path, FileSystem::Access::kRead);
      COWBELL_TRY(opened);
      reader = std::move(*opened);
    }
    stays = paths.scratch.empty();
    return stays ? Status() : files.remove(paths.scratch);
  }

  // Keeps the dirty pages few, so that the final sync is short.
  Status write(std::string_view bytes) {
    for (const auto& writer : writers) COWBELL_TRY(writer->write(bytes));
    written += bytes.size();
    if (!stays || written - written_back < kIncomingWriteBackBytes) return {};
    for (const auto& writer : writers) COWBELL_TRY(writer->write_back(written_back));
    written_back = written;
    return {};
  }

  Status sync() {
    for (const auto& writer : writers) COWBELL_TRY(stays ? writer->sync() : Status());
    return {};
  }

  template <typename Step>
  void attempt(Step step) {
    if (done) return;
    outcome = step();
    done = !outcome;
  }

  std::vector<std::unique_ptr<File>> writers;
  std::unique_ptr<File> reader;
  bool stays = true;
  uint64_t written = 0;
  uint64_t written_back = 0;
  Status outcome;
  std::atomic<bool> done = false;
  std::atomic<size_t> queued = 0;
};

IncomingSnapshot::IncomingSnapshot(const Storage& storage, Host& host, Places where)
    : places(std::move(where)), storage_(storage), host_(host) {
  if (places.rdb.empty() && places.aof_base.empty() && places.scratch.empty()) return;
  files_ = std::make_shared<Files>();
  storage_.file_worker.post([files = files_, &disk = storage_.files, paths = places] {
    files->attempt([&] { return files->open(disk, paths); });
  });
}

IncomingSnapshot::~IncomingSnapshot() {
  if (files_ == nullptr) return;
  // The worker also closes the files, since freeing their blocks may take long.
  storage_.file_worker.post([files = std::move(files_), &disk = storage_.files, paths = places] {
    for (const std::string& path : {paths.rdb, paths.aof_base, paths.scratch}) {
      if (!path.empty()) disk.remove(path);
    }
  });
}

Status IncomingSnapshot::write(std::string_view bytes) {
  if (files_ != nullptr && files_->done) return files_->outcome;
  size_ += bytes.size();
  while (!bytes.empty()) {
    if (pieces_.empty() || pieces_.back().room() == 0) {
      hand_over();
      pieces_.emplace_back().reserve(kIncomingPieceBytes);
    }
    const std::string_view part = bytes.substr(0, pieces_.back().room());
    pieces_.back().append(part);
    bytes.remove_prefix(part.size());
  }
  return {};
}

void IncomingSnapshot::hand_over() {
  if (files_ == nullptr || pieces_.empty()) return;
  ++files_->queued;
  storage_.file_worker.post(
      [files = files_, piece = std::make_shared<Buffer>(std::move(pieces_.back())), &host = host_] {
        files->attempt([&] { return files->write(piece->view()); });
        --files->queued;
        host.wake();
      });
  pieces_.clear();
}

bool IncomingSnapshot::is_congested() const {
  return files_ != nullptr && files_->queued >= kMostQueuedPieces;
}

void IncomingSnapshot::finish() {
  if (files_ == nullptr) return;
  hand_over();
  storage_.file_worker.post([files = files_] {
    files->attempt([&] { return files->sync(); });
    files->done = true;
  });
}

std::optional<Status> IncomingSnapshot::outcome() const {
  if (files_ == nullptr) return Status();
  return files_->done ? std::optional(files_->outcome) : std::nullopt;
}

Result<size_t> IncomingSnapshot::read(std::span<char> into) {
  if (files_ != nullptr) return files_->reader->read(into);
  if (pieces_.empty()) return 0;
  const size_t size = pieces_.front().view().copy(into.data(), into.size());
  pieces_.front().consume(size);
  if (pieces_.front().empty()) pieces_.pop_front();
  return size;
}

}  // namespace cowbell
