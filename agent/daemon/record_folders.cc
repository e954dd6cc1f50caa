#include "agent/daemon/record_folders.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

namespace cowbell::agent {
namespace {

void prune_folder(const std::string& folder, const std::set<std::string>& in_use) {
  namespace fs = std::filesystem;
  constexpr size_t kMostDeparted = 100;
  const auto now = fs::file_time_type::clock::now();
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> departed;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    // The time of a file that is no longer in use then tells when its server left.
    if (in_use.contains(file.path())) {
      fs::last_write_time(file, now, ignored);
    } else {
      departed.emplace_back(file.last_write_time(ignored), file);
    }
  }
  std::sort(departed.rbegin(), departed.rend());
  for (size_t i = 0; i < departed.size(); ++i) {
    if (i >= kMostDeparted || now - departed[i].first > std::chrono::hours(24)) {
      fs::remove(departed[i].second, ignored);
    }
  }
}

}  // namespace

Result<std::unique_ptr<RecordFolders>> RecordFolders::claim(const std::string& state_dir) {
  auto folders = std::make_unique<RecordFolders>();
  if (state_dir.empty()) return folders;
  const std::string& path = folders->configured_.path = state_dir + "/records";
  folders->discovered_.path = path + "/discovered";
  folders->configured_.worker = folders->discovered_.worker = folders->writer_.get();
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return fail_errno("cannot create " + path, error.value());
  folders->lock_ = Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folders->lock_ || access(path.c_str(), W_OK) != 0) {
    return fail_errno("cannot write to " + path, errno);
  }
  if (flock(folders->lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    return fail("another agent is using " + path);
  }
  return folders;
}

Result<RecordStore> RecordFolders::open(const TargetSpec& spec) {
  if (spec.origin == Origin::kScraped || !lock_) return RecordStore::open(nowhere_, spec.name);
  if (spec.origin == Origin::kConfigured) return RecordStore::open(configured_, spec.name);
  std::error_code error;
  std::filesystem::create_directory(discovered_.path, error);
  if (error) return fail_errno("cannot create " + discovered_.path, error.value());
  Result<RecordStore> store = RecordStore::open(discovered_, spec.name);
  const std::lock_guard lock(mutex_);
  if (store) paths_[spec.name] = store->path();
  return store;
}

void RecordFolders::prune(const Targets& watched) {
  if (!lock_) return;
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::string> kept;
  std::set<std::string> in_use;
  for (const auto& target : watched) {
    if (auto known = paths_.extract(target->state()->name)) {
      in_use.insert(known.mapped());
      kept.insert(std::move(known));
    }
  }
  paths_ = std::move(kept);
  writer_->post([this, in_use = std::move(in_use)] { prune_folder(discovered_.path, in_use); });
}

}  // namespace cowbell::agent
