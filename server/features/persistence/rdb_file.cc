#include "server/features/persistence/rdb_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/formats/io/checksum.h"

namespace cowbell {

Ledger::AofStamp RdbFile::stamp_of(const aof::Folder& folder) const {
  std::string files;
  uint64_t bytes = 0;
  for (const std::string& name : folder.live_names()) {
    const uint64_t size = storage_.files.size_of(folder.path_of(name)).value_or(0);
    files += fmt::format("{} {}\n", name, name == folder.base_name() ? size : 0);
    bytes += size;
  }
  return {crc64(0, files) | 1, bytes};
}

RdbFile::Standing RdbFile::examine(const std::string& path, const aof::Folder& folder) {
  ledger_ = Ledger::parse(
      storage_.files.read_whole(folder.ledger_path(), Ledger::kMaxBytes).value_or(""));
  Standing standing{.aof = ledger_.aof, .followed_id = ledger_.followed_id};
  const Result<FileStamp> stamp = storage_.files.stamp_of(path);
  if (!stamp) return standing;
  standing.is_stranger = true;
  for (const Ledger::Snapshot& listed : ledger_.snapshots) {
    if (listed.stamp != *stamp) continue;
    own_[path] = listed;
    standing.is_stranger = false;
    standing.is_newer_than_aof = listed.older_aof.covers(stamp_of(folder));
  }
  return standing;
}

void RdbFile::adopt(const std::string& path) {
  const Result<FileStamp> stamp = storage_.files.stamp_of(path);
  if (stamp && own_[path].stamp != *stamp) own_[path] = {*stamp};
  kept_.forget_found(path);
}

Status RdbFile::replace(const std::string& temporary, const std::string& path,
                        bool newer_than_aof) {
  FileSystem& files = storage_.files;
  const Result<FileStamp> stamp = files.stamp_of(temporary);
  COWBELL_TRY(stamp);
  Ledger::Snapshot& own = own_[path];
  if (const Result<FileStamp> present = files.stamp_of(path); present && *present != own.stamp) {
    COWBELL_TRY(kept_.set_aside(path));
  }

  Ledger::Snapshot next{*stamp};
  if (folder_ != nullptr && folder_->parent() == folder_of(path)) {
    if (newer_than_aof) {
      // A log that was closed only just now may still be growing.
      storage_.log_writer.drain();
      next.older_aof = stamp_of(*folder_);
    }
    ledger_.snapshots = {own, next};
    COWBELL_TRY(write_ledger());
  }
  COWBELL_TRY(files.rename(temporary, path));
  own = next;
  COWBELL_TRY(files.sync_folder(folder_of(path)));
  is_behind_aof_ = false;
  // From here on the AOF is of no use, even to a start that cannot recognise this file.
  const bool retires_aof = next.older_aof.hash != 0 && ledger_.aof == Ledger::Aof::kTurnedOn;
  return retires_aof ? record_aof_turned_off() : Status();
}

Status RdbFile::record_aof(std::shared_ptr<aof::Folder> folder, Ledger::Aof state,
                           const std::string& path) {
  folder_ = std::move(folder);
  if (state != Ledger::Aof::kTurnedOff || !is_behind_aof_) ledger_.aof = state;
  ledger_.snapshots.clear();
  if (own_.contains(path)) ledger_.snapshots.push_back(own_[path]);
  return write_ledger();
}

Status RdbFile::record_aof_turned_off() {
  if (is_behind_aof_) return {};
  ledger_.aof = Ledger::Aof::kTurnedOff;
  return write_ledger();
}

Status RdbFile::record_followed_id(std::string id) {
  ledger_.followed_id = std::move(id);
  return write_ledger();
}

Status RdbFile::write_ledger() {
  if (folder_ == nullptr) return {};
  FileSystem& files = storage_.files;
  const std::string path = folder_->ledger_path();
  const std::string text = ledger_.text();
  if (text == files.read_whole(path, Ledger::kMaxBytes).value_or("")) return {};
  COWBELL_TRY(text.empty() ? files.remove(path)
                           : files.replace_whole(path, folder_->ledger_draft_path(), text));
  return files.sync_folder(folder_->path());
}

}  // namespace cowbell
