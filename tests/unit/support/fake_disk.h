#pragma once

// A disk in memory that knows what has been synced, and so what a power cut could leave of it. As
// on Linux, a failed sync loses its bytes for good, and the next one reports success.

#include <cerrno>
#include <functional>
#include <map>
#include <set>

#include "common/random.h"
#include "server/formats/io/file_system.h"

namespace cowbell {

class FakeDisk final : public FileSystem {
 public:
  // Contents by path. A folder is a path that ends in '/'.
  using Image = std::map<std::string, std::string>;
  enum class Survives {
    kOnlySynced,
    kEverything,  // As when the process is killed.
    kNames,       // Renames and removals reach the disk, and unsynced bytes do not.
    kSizes,       // The same, but the files have grown, with zeros.
    kSome,        // Any of the unsynced changes of name, and a prefix of each file's new bytes.
  };
  static constexpr const char* kHome = "/data";

  explicit FakeDisk(const Image& image = {}) {
    for (const auto& [path, bytes] : image) {
      names_[path] = std::make_shared<Node>(Node{bytes, bytes});
    }
    synced_names_ = names_;
  }

  // Called before each change or sync. It returns an errno to fail with, or 0.
  std::function<int(std::string_view action, const std::string& path)> before_step;
  uint64_t capacity = uint64_t{1} << 40;

  Image after_cut(Survives survives, uint64_t seed = 0) const {
    Random random(seed);
    Names names = synced_names_;
    for (const Names& change : unsynced_changes_) {
      const bool lost = survives == Survives::kOnlySynced ||
                        (survives == Survives::kSome && random.below(2) == 0);
      if (!lost) apply(change, names);
    }
    Image image;
    for (const auto& [path, node] : names) {
      const std::string folder = folder_of(path);
      if (folder != kHome && !names.contains(folder + "/")) continue;
      std::string bytes = node->synced;
      const std::string fresh = node->bytes.substr(std::min(bytes.size(), node->bytes.size()));
      if (survives == Survives::kEverything) bytes = node->bytes;
      if (survives == Survives::kSizes) bytes.append(fresh.size(), '\0');
      if (survives == Survives::kSome) bytes += fresh.substr(0, random.below(fresh.size() + 1));
      image[path] = bytes;
    }
    return image;
  }
  Image contents() const { return after_cut(Survives::kEverything); }
  uint64_t used() const {
    uint64_t bytes = 0;
    for (const auto& named : names_) bytes += named.second->bytes.size();
    return bytes;
  }

  Result<std::unique_ptr<File>> open(const std::string& path, Access access) override {
    if (access == Access::kReplace) {
      COWBELL_TRY(step("create", path));
      change({{path, std::make_shared<Node>()}});
    }
    if (!names_.contains(path)) return fail_errno("cannot open " + path, ENOENT);
    return std::make_unique<OpenFile>(*this, path, names_[path]);
  }
  Status rename(const std::string& from, const std::string& to) override {
    COWBELL_TRY(step("rename", to));
    if (!names_.contains(from)) return fail_errno("cannot rename " + from, ENOENT);
    change({{from, nullptr}, {to, names_[from]}});
    return {};
  }
  Status remove(const std::string& path) override {
    if (!names_.contains(path)) return {};
    COWBELL_TRY(step("remove", path));
    change({{path, nullptr}});
    return {};
  }
  Status make_folder(const std::string& path) override {
    if (names_.contains(path + "/")) return {};
    COWBELL_TRY(step("create", path));
    change({{path + "/", std::make_shared<Node>()}});
    return {};
  }
  Status sync_folder(const std::string& folder) override {
    COWBELL_TRY(step("sync folder", folder));
    std::erase_if(unsynced_changes_, [&](const Names& change) {
      const bool here =
          folder_of(change.begin()->first) == folder || folder_of(change.rbegin()->first) == folder;
      if (here) apply(change, synced_names_);
      return here;
    });
    return {};
  }
  Result<std::vector<std::string>> list(const std::string& folder) override {
    if (folder != kHome && !names_.contains(folder + "/")) return fail_errno(folder, ENOTDIR);
    std::vector<std::string> names;
    for (const auto& named : names_) {
      if (folder_of(named.first) == folder) names.push_back(named.first.substr(folder.size() + 1));
    }
    return names;
  }
  // An image has no times, so the contents stand in for one.
  Result<FileStamp> stamp_of(const std::string& path) override {
    if (!names_.contains(path)) return fail_errno("cannot examine " + path, ENOENT);
    const std::string& bytes = names_[path]->bytes;
    return FileStamp{bytes.size(), static_cast<int64_t>(std::hash<std::string>()(bytes) >> 1)};
  }
  Result<DiskSpace> space(const std::string& /*folder*/) override {
    return DiskSpace{capacity, available()};
  }
  Result<std::string> working_folder() override { return kHome; }
  Result<std::unique_ptr<NameClaim>> claim(const std::string& /*folder*/,
                                           const std::string& /*name*/) override {
    return std::make_unique<NameClaim>();
  }

 private:
  struct Node {
    std::string bytes;
    std::string synced;
  };
  // As a change, a null node means that the name goes.
  using Names = std::map<std::string, std::shared_ptr<Node>>;

  class OpenFile final : public File {
   public:
    OpenFile(FakeDisk& disk, std::string path, std::shared_ptr<Node> node)
        : disk_(disk), path_(std::move(path)), node_(std::move(node)) {}

    Result<size_t> read(std::span<char> into) override {
      const size_t size = node_->bytes.copy(into.data(), into.size(), offset_);
      offset_ += size;
      return size;
    }
    Status write(std::string_view bytes) override {
      Status allowed = disk_.step("write", path_);
      const size_t size = std::min(allowed ? bytes.size() : bytes.size() / 2, disk_.available());
      node_->bytes.append(bytes.substr(0, size));
      return allowed && size < bytes.size() ? fail_errno("cannot write " + path_, ENOSPC) : allowed;
    }
    Result<uint64_t> size() override { return node_->bytes.size(); }
    Status skip_to(uint64_t offset) override {
      offset_ = offset;
      return {};
    }
    Status truncate(uint64_t size) override {
      COWBELL_TRY(disk_.step("truncate", path_));
      node_->bytes.resize(size);
      return {};
    }
    Status sync() override {
      Status allowed = disk_.step("sync", path_);
      if (allowed && node_->synced.size() < node_->bytes.size()) {
        node_->synced += node_->bytes.substr(node_->synced.size());
      }
      node_->synced.resize(node_->bytes.size());
      return allowed;
    }
    Status write_back(uint64_t /*offset*/) override { return disk_.step("write back", path_); }

   private:
    FakeDisk& disk_;
    std::string path_;
    std::shared_ptr<Node> node_;
    size_t offset_ = 0;
  };

  static std::string folder_of(const std::string& path) {
    return path.substr(0, path.rfind('/', path.size() - 2));
  }
  static void apply(const Names& change, Names& names) {
    for (const auto& [path, node] : change) names[path] = node;
    std::erase_if(names, [](const auto& named) { return named.second == nullptr; });
  }
  void change(const Names& change) {
    apply(change, names_);
    unsynced_changes_.push_back(change);
  }
  uint64_t available() const { return capacity - std::min(capacity, used()); }
  Status step(std::string_view action, const std::string& path) const {
    const int code = before_step ? before_step(action, path) : 0;
    return code == 0 ? Status() : fail_errno(std::string(action) + " " + path, code);
  }

  Names names_;
  Names synced_names_;
  std::vector<Names> unsynced_changes_;
};

}  // namespace cowbell
