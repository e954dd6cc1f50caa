#include "agent/watch/record_store.h"

#include <cerrno>

#include "agent/model/record_json.h"
#include "agent/model/stall_history.h"
#include "agent/sources/split.h"
#include "agent/watch/store_files.h"
#include "common/kernel.h"
#include "common/log.h"

namespace cowbell::agent {
namespace {

constexpr std::string_view kStoreHeader = R"({"format":"cowbell-records","version":2})";
// The same, but that its stalls have only a time, a length, a cause and its evidence.
constexpr std::string_view kFirstStoreHeader = R"({"format":"cowbell-records","version":1})";
constexpr size_t kRewriteAfterBytes = 512 << 10;
constexpr int kMostQueuedWrites = 256;

template <typename Record>
std::string line_for(const char* kind, const Record& record) {
  Json json = record;
  json.erase("advice");
  return json_text({{kind, json}}) + "\n";
}

template <typename Record>
void push_bounded(std::vector<Record>& records, Record record, size_t most) {
  if (records.size() == most) records.erase(records.begin());
  records.push_back(std::move(record));
}

Status rewrite_records(const std::string& path, const std::vector<SaveRecord>& saves,
                       const std::vector<StallRecord>& stalls,
                       const std::vector<StormRecord>& storms) {
  std::string text = std::string(kStoreHeader) + "\n";
  for (const SaveRecord& save : saves) text += line_for("save", save);
  for (const StallRecord& stall : stalls) text += line_for("stall", stall);
  for (const StormRecord& storm : storms) text += line_for("storm", storm);
  return replace_store_file(path, text);
}

}  // namespace

Result<RecordStore> RecordStore::open(StoreFolder& folder, const std::string& target) {
  RecordStore store(folder);
  if (folder.path.empty()) return store;
  store.path_ = folder.path + "/" + file_name_for(target);
  COWBELL_TRY(store.load(target));
  return store;
}

Status RecordStore::load(const std::string& target) {
  const Result<std::string> text = read_file(path_);
  if (!text && text.error().code == ENOENT) return {};
  COWBELL_TRY(text);
  const std::vector<std::string_view> lines = split_at(*text, "\r\n");
  if (lines.empty()) return {};
  const Json header = Json::parse(lines[0], nullptr, false);
  if (header != Json::parse(kStoreHeader) && header != Json::parse(kFirstStoreHeader)) {
    return fail(path_ +
                " is not version 1 or 2 of Cowbell's records; move it away, or use a newer agent");
  }
  std::vector<SaveRecord> saves;
  std::vector<StallRecord> stalls;
  std::vector<StormRecord> storms;
  int damaged = 0;
  for (size_t i = 1; i < lines.size(); ++i) {
    try {
      const Json line = Json::parse(lines[i]);
      if (line.contains("stall")) {
        auto stall = line["stall"].get<StallRecord>();
        if (stall.id.empty()) stall.id = record_id(target, stall.started_unix_ms);
        keep_stall(stalls, std::move(stall), kMostStalls);
        continue;
      }
      if (line.contains("storm")) {
        push_bounded(storms, line["storm"].get<StormRecord>(), kMostStorms);
        continue;
      }
      auto save = line.at(line.contains("save") ? "save" : "last_save").get<SaveRecord>();
      if (!line.contains("save") && !saves.empty() &&
          saves.back().started_unix_ms == save.started_unix_ms) {
        saves.pop_back();
      }
      push_bounded(saves, std::move(save), kMostSaves);
    } catch (const Json::exception&) {
      ++damaged;
    }
  }
  if (damaged > 0) log::warning("{}: left out {} damaged lines", path_, damaged);
  saves_ = std::make_shared<std::vector<SaveRecord>>(std::move(saves));
  stalls_ = std::make_shared<std::vector<StallRecord>>(std::move(stalls));
  storms_ = std::make_shared<std::vector<StormRecord>>(std::move(storms));
  return {};
}

void RecordStore::add(const SaveRecord& save) {
  auto saves = std::make_shared<std::vector<SaveRecord>>(*saves_);
  push_bounded(*saves, save, kMostSaves);
  saves_ = std::move(saves);
  write(line_for("save", save));
}

void RecordStore::add(const StallRecord& stall) {
  auto stalls = std::make_shared<std::vector<StallRecord>>(*stalls_);
  keep_stall(*stalls, stall, kMostStalls);
  stalls_ = std::move(stalls);
  write(line_for("stall", stall));
}

void RecordStore::add(const StormRecord& storm) {
  auto storms = std::make_shared<std::vector<StormRecord>>(*storms_);
  push_bounded(*storms, storm, kMostStorms);
  storms_ = std::move(storms);
  write(line_for("storm", storm));
}

void RecordStore::replace_last(const SaveRecord& save) {
  auto saves = std::make_shared<std::vector<SaveRecord>>(*saves_);
  saves->back() = save;
  saves_ = std::move(saves);
  write(json_text({{"last_save", save}}) + "\n");
}

void RecordStore::write(std::string line) {
  if (path_.empty()) return;
  appended_bytes_ += line.size();
  const bool rewrite = needs_rewrite_->exchange(false) || appended_bytes_ > kRewriteAfterBytes;
  // A queued rewrite holds on to a whole list, so it takes the room of many lines.
  const int weight = rewrite ? 16 : 1;
  if (folder_->queued_writes + weight > kMostQueuedWrites) {
    ++folder_->write_errors;
    *needs_rewrite_ = true;
    return;
  }
  if (rewrite) appended_bytes_ = 0;
  folder_->queued_writes += weight;
  folder_->worker->post([folder = folder_, path = path_, line = std::move(line), weight,
                         saves = rewrite ? saves_ : nullptr, stalls = rewrite ? stalls_ : nullptr,
                         storms = rewrite ? storms_ : nullptr, needs_rewrite = needs_rewrite_] {
    const Status written =
        saves ? rewrite_records(path, *saves, *stalls, *storms) : append_to_store_file(path, line);
    folder->queued_writes -= weight;
    if (written) return;
    *needs_rewrite = true;
    if (folder->write_errors++ == 0) log::warning("{}", written.error().message);
  });
}

}  // namespace cowbell::agent
