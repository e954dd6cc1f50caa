#include "server/features/persistence/aof_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "common/numbers.h"
#include "server/formats/io/output.h"
#include "server/formats/snapshot.h"

namespace cowbell::aof {

Folder::Folder(FileSystem& files, std::string parent, std::string path, std::string name)
    : files_(files), parent_(std::move(parent)), path_(std::move(path)), name_(std::move(name)) {}

Result<std::shared_ptr<Folder>> Folder::open(FileSystem& files, const std::string& parent,
                                             const std::string& folder, const std::string& name) {
  auto opened = std::make_shared<Folder>(files, parent, parent + "/" + folder, name);
  COWBELL_TRY(files.make_folder(opened->path_));
  auto claim = files.claim(opened->path_, name);
  COWBELL_TRY(claim);
  opened->claim_ = std::move(*claim);
  // An earlier process may have been killed between a change and its sync.
  COWBELL_TRY(files.sync_folder(parent));
  COWBELL_TRY(files.sync_folder(opened->path_));
  COWBELL_TRY(opened->read_manifest());
  return opened;
}

Status Folder::read_manifest() {
  const std::string path = path_of(manifest_name());
  const Result<std::string> text = files_.read_whole(path, Manifest::kMaxBytes);
  if (text) {
    Result<Manifest> manifest = Manifest::parse(*text);
    if (!manifest) return fail(fmt::format("cannot use {}: {}", path, manifest.error().message));
    manifest_ = std::move(*manifest);
    return {};
  }
  if (text.error().code != ENOENT) return Failure(text.error());
  COWBELL_TRY(files_.list(path_));
  const Manifest intent = read_intent();
  for (const std::string& name : unlisted_names()) {
    if (intent.is_live(name) || files_.size_of(path_of(name)) == uint64_t{0}) continue;
    return fail(
        fmt::format("{} is missing, but {} is there. Restore the manifest, or move the "
                    "folder away to start without it",
                    path, name));
  }
  return {};
}

Manifest Folder::read_intent() const {
  return files_.read_whole(intent_path(), Manifest::kMaxBytes)
      .and_then(Manifest::parse)
      .value_or(Manifest{});
}

std::vector<std::string> Folder::live_names() const {
  const std::lock_guard lock(mutex_);
  return manifest_.live_names();
}

std::optional<std::string> Folder::base_name() const {
  const std::lock_guard lock(mutex_);
  return manifest_.base ? std::optional(manifest_.base->name) : std::nullopt;
}

std::optional<int64_t> Folder::sequence_of(std::string_view name, Part part) const {
  if (!name.starts_with(name_ + ".")) return std::nullopt;
  name.remove_prefix(name_.size() + 1);
  const std::string_view digits = name.substr(0, name.find('.'));
  const std::string_view ending = name.substr(digits.size());
  const bool fits =
      part == Part::kBase ? ending == ".base.rdb" || ending == ".base.aof" : ending == ".incr.aof";
  return fits && digits.size() < 19 ? parse_int64(digits) : std::nullopt;
}

std::vector<std::string> Folder::unlisted_names() const {
  std::vector<std::string> names = files_.list(path_).value_or(std::vector<std::string>{});
  std::erase_if(names, [this](const std::string& name) {
    return manifest_.is_live(name) || !(name == name_ || sequence_of(name, Part::kBase) ||
                                        sequence_of(name, Part::kIncrement));
  });
  return names;
}

// Later than any that is listed or present, so that nothing is ever overwritten.
ListedFile Folder::next_file(Part part, std::string_view ending) const {
  int64_t last = 0;
  if (part == Part::kBase && manifest_.base) last = manifest_.base->sequence;
  if (part == Part::kIncrement && !manifest_.increments.empty()) {
    last = manifest_.increments.back().sequence;
  }
  std::vector<std::string> names = unlisted_names();
  for (std::string& name : manifest_.live_names()) names.push_back(std::move(name));
  for (const ListedFile& file : manifest_.history) names.push_back(file.name);
  for (const std::string& name : names) last = std::max(last, sequence_of(name, part).value_or(0));
  return {fmt::format("{}.{}{}", name_, last + 1, ending), last + 1};
}

std::string Folder::new_temporary_name() { return temporary_name(++temporaries_, name_); }

Status Folder::replace_manifest(const Manifest& manifest) {
  COWBELL_TRY(files_.replace_whole(path_of(manifest_name()), draft_path(), manifest.text()));
  COWBELL_TRY(files_.sync_folder(path_));
  manifest_ = manifest;
  return {};
}

Status Folder::adopt_single_file() {
  const std::lock_guard lock(mutex_);
  const std::string single = parent_ + "/" + name_;
  const std::vector<std::string> live = manifest_.live_names();
  const bool interrupted = live == std::vector{name_} && !files_.size_of(path_of(name_));
  if (!live.empty() && !interrupted) return {};
  if (const auto size = files_.size_of(single); !size) {
    return size.error().code == ENOENT ? Status() : Failure(size.error());
  }
  COWBELL_TRY(replace_manifest({.base = ListedFile{name_, 1}}));
  COWBELL_TRY(files_.rename(single, path_of(name_)));
  COWBELL_TRY(files_.sync_folder(path_));
  return files_.sync_folder(parent_);
}

std::vector<std::string> Folder::tidy() {
  const std::lock_guard lock(mutex_);
  delete_history();
  undo_install();
  for (const std::string& name : unlisted_names()) {
    if (files_.size_of(path_of(name)) == uint64_t{0}) files_.remove(path_of(name));
  }
  files_.remove(draft_path());
  files_.remove(ledger_draft_path());
  for (const std::string& name : files_.list(path_).value_or(std::vector<std::string>{})) {
    if (final_name_of(name) == name_) files_.remove(path_of(name));
  }
  return unlisted_names();
}

// Deletes the files of a new base whose manifest never took the old one's place.
Status Folder::undo_install() {
  const std::vector<std::string> names = read_intent().live_names();
  for (const std::string& name : names) {
    if (!manifest_.is_live(name)) COWBELL_TRY(files_.remove(path_of(name)));
  }
  // The proof must outlast what it is the proof for.
  if (!names.empty()) COWBELL_TRY(files_.sync_folder(path_));
  return files_.remove(intent_path());
}

void Folder::delete_history() {
  if (manifest_.history.empty()) return;
  Manifest manifest = manifest_;
  std::erase_if(manifest.history, [this](const ListedFile& file) {
    return files_.remove(path_of(file.name)).has_value();
  });
  // If this fails they stay listed, which does no harm.
  if (files_.sync_folder(path_)) replace_manifest(manifest);
}

Result<std::string> Folder::set_tail_aside(const std::string& name, uint64_t size) {
  std::string side = fmt::format("{}.dropped-at-{}", name, size);
  for (int copy = 2; files_.size_of(path_of(side)); ++copy) {
    side = fmt::format("{}.dropped-at-{}.{}", name, size, copy);
  }
  const auto from = files_.open(path_of(name), FileSystem::Access::kRead);
  COWBELL_TRY(from);
  COWBELL_TRY((*from)->skip_to(size));
  const std::lock_guard lock(mutex_);
  tail_.clear();
  for (std::string block(Output::kBlockBytes, '\0');;) {
    const Result<size_t> read = (*from)->read(block);
    COWBELL_TRY(read);
    if (*read == 0) break;
    tail_.append(block.data(), *read);
  }
  tail_name_ = side;
  has_tail_ = true;
  // Nobody was promised these bytes, so they are not worth staying down for.
  if (Status stored = store_tail(); !stored && !is_out_of_room(stored.error())) {
    return Failure(stored.error());
  }

  const auto file = files_.open(path_of(name), FileSystem::Access::kAppend);
  COWBELL_TRY(file);
  COWBELL_TRY((*file)->truncate(size));
  COWBELL_TRY((*file)->sync());
  return side;
}

Status Folder::store_tail() {
  const std::lock_guard lock(mutex_);
  if (!has_tail_) return {};
  COWBELL_TRY(files_.replace_whole(path_of(tail_name_), path_of(new_temporary_name()), tail_));
  COWBELL_TRY(files_.sync_folder(path_));
  tail_ = std::string();
  has_tail_ = false;
  return {};
}

Result<std::unique_ptr<File>> Folder::open_last_increment() {
  const std::lock_guard lock(mutex_);
  if (manifest_.increments.empty()) return add_increment();
  // What an earlier process wrote may not be on the disk yet, and new writes will build on it.
  Result<std::unique_ptr<File>> file;
  for (const ListedFile& increment : manifest_.increments) {
    COWBELL_TRY(file = files_.open(path_of(increment.name), FileSystem::Access::kAppend));
    COWBELL_TRY((*file)->sync());
  }
  return file;
}

Result<std::unique_ptr<File>> Folder::add_increment() {
  const std::lock_guard lock(mutex_);
  Manifest manifest = manifest_;
  manifest.increments.push_back(next_file(Part::kIncrement, ".incr.aof"));
  auto file = files_.open(path_of(manifest.increments.back().name), FileSystem::Access::kReplace);
  COWBELL_TRY(file);
  COWBELL_TRY(files_.sync_folder(path_));
  // The empty file stays if this fails, since the disk may hold either manifest.
  COWBELL_TRY(replace_manifest(manifest));
  return file;
}

Status Folder::install(const NewBase& base) {
  const std::lock_guard lock(mutex_);
  Manifest manifest{
      next_file(Part::kBase, base.is_rdb ? ".base.rdb" : ".base.aof"), {}, manifest_.history};
  if (manifest_.base && base.deletes_replaced) manifest.history.push_back(*manifest_.base);
  for (const ListedFile& file : manifest_.increments) {
    const bool kept = base.keeps_last_increment && &file == &manifest_.increments.back();
    if (kept) manifest.increments.push_back(file);
    if (!kept && base.deletes_replaced) manifest.history.push_back(file);
  }
  if (!base.temporary_increment.empty()) {
    manifest.increments.push_back(next_file(Part::kIncrement, ".incr.aof"));
  }

  if (Status placed = put_in_place(base, manifest); !placed) {
    files_.remove(path_of(base.temporary));
    undo_install();
    return placed;
  }
  manifest_ = manifest;
  COWBELL_TRY(files_.sync_folder(path_));
  delete_history();
  return {};
}

Status Folder::put_in_place(const NewBase& base, const Manifest& manifest) {
  // An earlier attempt may have failed, and failed to clear up too.
  COWBELL_TRY(undo_install());
  COWBELL_TRY(files_.write_whole(intent_path(), manifest.text()));
  COWBELL_TRY(files_.sync_folder(path_));
  COWBELL_TRY(files_.rename(path_of(base.temporary), path_of(manifest.base->name)));
  if (!base.temporary_increment.empty()) {
    COWBELL_TRY(
        files_.rename(path_of(base.temporary_increment), path_of(manifest.increments[0].name)));
  }
  COWBELL_TRY(files_.sync_folder(path_));
  return files_.rename(intent_path(), path_of(manifest_name()));
}

}  // namespace cowbell::aof
