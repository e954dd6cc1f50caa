#pragma once

// The AOF's folder. Renaming a new manifest into place is the only step that changes what a start
// loads, so a crash anywhere leaves either the old set of files or the new one.
//
// A start deletes only what it can prove to be a leftover. Replaced files stay listed, as history,
// until they are gone. And the manifest for a new base is on disk, under a temporary name, before
// the files that it lists get their names.

#include <atomic>
#include <memory>
#include <mutex>

#include "server/formats/aof/manifest.h"
#include "server/formats/io/file_system.h"

namespace cowbell::aof {

// Any thread may call it.
class Folder {
 public:
  // A base that has been written and synced under a temporary name, and the writes made since.
  struct NewBase {
    std::string temporary;
    bool is_rdb = true;
    bool keeps_last_increment = false;
    std::string temporary_increment;  // Instead of that, or empty.
    bool deletes_replaced = true;     // Otherwise they stay, unlisted.
  };

  // Creates the folder, claims `name` in it and reads the manifest. It deletes nothing.
  static Result<std::shared_ptr<Folder>> open(FileSystem& files, const std::string& parent,
                                              const std::string& folder, const std::string& name);
  Folder(FileSystem& files, std::string parent, std::string path, std::string name);

  const std::string& path() const { return path_; }
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }
  const std::string& parent() const { return parent_; }
  std::string ledger_path() const { return path_of(name_ + ".ledger"); }
  std::string ledger_draft_path() const { return path_of("temp-" + name_ + ".ledger"); }
  // None if there is no AOF yet.
  std::vector<std::string> live_names() const;
  std::optional<std::string> base_name() const;

  // Makes a base of the single file that Redis kept before 7.0, if there is one and no other AOF.
  Status adopt_single_file();
  // Deletes what a crash left. Returns the unlisted files that it cannot account for, and keeps.
  std::vector<std::string> tidy();
  // Moves the end of a file, from `size` on, to a file of its own, and returns that one's name. If
  // there is no room for it, the bytes wait in memory for store_tail().
  Result<std::string> set_tail_aside(const std::string& name, uint64_t size);
  bool has_unstored_tail() const { return has_tail_; }
  Status store_tail();

  std::string new_temporary_name();
  // Adds one if there is none.
  Result<std::unique_ptr<File>> open_last_increment();
  Result<std::unique_ptr<File>> add_increment();
  // Deletes the files that it replaces or, if it fails, the new ones.
  Status install(const NewBase& base);

 private:
  enum class Part { kBase, kIncrement };

  Status read_manifest();
  std::string manifest_name() const { return name_ + ".manifest"; }
  std::string draft_path() const { return path_of("temp-" + manifest_name()); }
  std::string intent_path() const { return draft_path() + ".new-base"; }
  std::optional<int64_t> sequence_of(std::string_view name, Part part) const;
  std::vector<std::string> unlisted_names() const;
  Manifest read_intent() const;
  ListedFile next_file(Part part, std::string_view ending) const;
  Status replace_manifest(const Manifest& manifest);
  Status put_in_place(const NewBase& base, const Manifest& manifest);
  Status undo_install();
  void delete_history();

  FileSystem& files_;
  const std::string parent_;
  const std::string path_;
  const std::string name_;
  std::unique_ptr<NameClaim> claim_;
  std::atomic<uint64_t> temporaries_ = 0;
  mutable std::recursive_mutex mutex_;
  Manifest manifest_;
  std::string tail_;
  std::string tail_name_;
  std::atomic<bool> has_tail_ = false;
};

}  // namespace cowbell::aof
