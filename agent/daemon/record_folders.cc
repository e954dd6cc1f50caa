#include "agent/daemon/record_folders.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "agent/watch/store_files.h"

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
    if (in_use.contains(file.path().filename())) {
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
  folders->configured_timelines_.path = state_dir + "/timelines";
  folders->discovered_timelines_.path = state_dir + "/timelines/discovered";
  for (StoreFolder* folder : {&folders->configured_, &folders->discovered_,
                              &folders->configured_timelines_, &folders->discovered_timelines_}) {
    folder->worker = folders->writer_.get();
  }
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
  return RecordStore::open(discovered_, spec.name);
}

Result<TimelineWatch> RecordFolders::open_timeline(const TargetSpec& spec) {
  if (spec.origin == Origin::kScraped || !lock_) return TimelineWatch::open(nowhere_, spec.name);
  StoreFolder& folder =
      spec.origin == Origin::kConfigured ? configured_timelines_ : discovered_timelines_;
  std::error_code error;
  std::filesystem::create_directories(folder.path, error);
  if (error) return fail_errno("cannot create " + folder.path, error.value());
  return TimelineWatch::open(folder, spec.name);
}

void RecordFolders::prune(const Targets& watched) {
  if (!lock_) return;
  std::set<std::string> in_use;
  for (const auto& target : watched) {
    const auto state = target->state();
    if (state->origin == Origin::kDiscovered) in_use.insert(file_name_for(state->name));
  }
  writer_->post([this, in_use = std::move(in_use)] {
    prune_folder(discovered_.path, in_use);
    prune_folder(discovered_timelines_.path, in_use);
  });
}

}  // namespace cowbell::agent
