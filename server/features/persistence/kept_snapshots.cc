#include "server/features/persistence/kept_snapshots.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "common/clock.h"
#include "common/log.h"

namespace cowbell {
namespace {

using Reason = KeptSnapshot::Reason;

constexpr const char* kKeptPrefix = "kept-%Y%m%dT%H%M%SZ";

std::string kept_suffix(const KeptSnapshot& kept, const std::string& rdb_path) {
  return fmt::format("-{}-{}", kept.reason_name(), name_of(rdb_path));
}

std::optional<KeptSnapshot> parse_kept_name(const std::string& name, const std::string& rdb_path) {
  std::tm time{};
  const char* rest = strptime(name.c_str(), kKeptPrefix, &time);
  if (rest == nullptr) return std::nullopt;
  for (const Reason reason : {Reason::kFound, Reason::kReplaced}) {
    const KeptSnapshot kept{name, folder_of(rdb_path) + "/" + name, reason, timegm(&time)};
    if (rest == kept_suffix(kept, rdb_path)) return kept;
  }
  return std::nullopt;
}

}  // namespace

std::vector<KeptSnapshot> KeptSnapshots::list(const std::string& rdb_path) {
  std::vector<KeptSnapshot> all;
  for (const std::string& name :
       files_.list(folder_of(rdb_path)).value_or(std::vector<std::string>{})) {
    if (auto kept = parse_kept_name(name, rdb_path)) all.push_back(std::move(*kept));
  }
  if (const std::lock_guard lock(mutex_); found_) all.push_back(*found_);
  std::erase_if(all, [this](KeptSnapshot& kept) {
    return !files_.stamp_of(kept.path).map(
        [&](const FileStamp& stamp) { kept.bytes = stamp.size; });
  });
  std::ranges::sort(all, {}, &KeptSnapshot::name);
  count_ = all.size();
  latest_unix_seconds_ = all.empty() ? 0 : all.back().unix_seconds;
  return all;
}

KeptSnapshot KeptSnapshots::next(const std::string& rdb_path, Reason reason) {
  list(rdb_path);
  // Later than every other, so that no name is used twice.
  const time_t seconds = std::max(clock_.unix_ms() / 1000, latest_unix_seconds_ + 1);
  KeptSnapshot kept{.reason = reason, .unix_seconds = seconds};
  std::tm time{};
  std::array<char, 64> prefix{};
  std::strftime(prefix.data(), prefix.size(), kKeptPrefix, gmtime_r(&seconds, &time));
  kept.name = prefix.data() + kept_suffix(kept, rdb_path);
  kept.path = folder_of(rdb_path) + "/" + kept.name;
  return kept;
}

std::string KeptSnapshots::found(const std::string& rdb_path) {
  KeptSnapshot kept = next(rdb_path, Reason::kFound);
  kept.path = rdb_path;
  {
    const std::lock_guard lock(mutex_);
    found_ = kept;
  }
  list(rdb_path);
  return kept.name;
}

void KeptSnapshots::forget_found(const std::string& rdb_path) {
  if (const std::lock_guard lock(mutex_); found_ && found_->path == rdb_path) found_.reset();
  list(rdb_path);
}

Status KeptSnapshots::set_aside(const std::string& rdb_path) {
  std::string name = next(rdb_path, Reason::kFound).name;
  if (const std::lock_guard lock(mutex_); found_ && found_->path == rdb_path) name = found_->name;
  COWBELL_TRY(files_.rename(rdb_path, folder_of(rdb_path) + "/" + name));
  forget_found(rdb_path);
  log::warning(
      "This server neither wrote nor loaded {}, so it is kept as {}. To restore it, run: SNAPSHOT "
      "RESTORE {}",
      rdb_path, name, name);
  return files_.sync_folder(folder_of(rdb_path));
}

Status KeptSnapshots::add(const std::string& temporary, const std::string& rdb_path, size_t most,
                          const std::string& spared) {
  const KeptSnapshot added = next(rdb_path, Reason::kReplaced);
  COWBELL_TRY(files_.rename(temporary, added.path));
  COWBELL_TRY(files_.sync_folder(folder_of(rdb_path)));
  log::warning(
      "The data that is about to be replaced is kept as {}. To restore it on a primary, run: "
      "SNAPSHOT RESTORE {}",
      added.path, added.name);

  std::vector<KeptSnapshot> replaced = list(rdb_path);
  std::erase_if(replaced, [](const KeptSnapshot& kept) { return kept.reason == Reason::kFound; });
  // A primary that crashes again and again must not push out the one that matters.
  const auto largest = std::ranges::max_element(replaced, {}, &KeptSnapshot::bytes);
  size_t left = replaced.size();
  for (auto kept = replaced.begin(); kept != replaced.end() && left > most; ++kept) {
    if (kept == largest || kept->name == spared || kept->name == added.name) continue;
    if (!files_.remove(kept->path)) continue;
    log::notice("Deleted {}, since kept-snapshots-max is {}", kept->name, most);
    --left;
  }
  list(rdb_path);
  return {};
}

}  // namespace cowbell
