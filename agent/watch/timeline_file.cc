#include "agent/watch/timeline_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "agent/model/record_json.h"
#include "agent/sources/split.h"
#include "agent/watch/store_files.h"
#include "common/kernel.h"
#include "common/log.h"
#include "common/numbers.h"

namespace cowbell::agent {
namespace {

constexpr std::string_view kTimelineHeader = R"({"format":"cowbell-timeline","version":1})";
constexpr size_t kTimelineGrowthBytes = 256 << 10;

std::string timeline_line(const TimelineSample& sample) {
  return fmt::format("[{},{},{:d},{},{},{},{},{},{},{},{},{},{}]\n", sample.from_unix_ms,
                     sample.to_unix_ms, sample.silent, sample.commands, sample.evictions,
                     sample.expiries, sample.hits, sample.misses, sample.timed_commands,
                     sample.command_us, sample.slowest_reply_us, sample.used_memory_bytes,
                     sample.maxmemory_bytes);
}

std::string timeline_line(const TimelineEvent& event) {
  return json_text({{"event", kEventKindNames[size_t(event.kind)]},
                    {"from_unix_ms", event.from_unix_ms},
                    {"to_unix_ms", event.to_unix_ms},
                    {"ongoing", event.ongoing},
                    {"detail", event.detail}}) +
         "\n";
}

std::string timeline_line(const LastSeen& seen) {
  return json_text({{"seen_unix_ms", seen.unix_ms}, {"run_id", seen.run_id}, {"role", seen.role}}) +
         "\n";
}

// Nearly all lines are samples, and a JSON tree for each would slow the start with many servers.
bool load_sample(std::string_view line, Timeline& timeline) {
  const std::vector<std::string_view> words = split_at(line, "[, ]");
  std::array<int64_t, 13> values{};
  if (!line.ends_with(']') || words.size() != values.size()) return false;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = parse_int64(words[i]).value_or(-1);
    if (values[i] < 0) return false;
  }
  timeline.add({values[0], values[1], values[2] != 0, values[3], values[4], values[5], values[6],
                values[7], values[8], values[9], values[10], values[11], values[12]});
  return true;
}

bool load_line(std::string_view line, Timeline& timeline) try {
  if (line.starts_with('[')) return load_sample(line, timeline);
  const Json json = Json::parse(line);
  if (json.contains("seen_unix_ms")) {
    timeline.last_seen = {json["seen_unix_ms"], json.at("run_id"), json.at("role")};
    return true;
  }
  const auto* kind = std::ranges::find(kEventKindNames, json.at("event").get<std::string>());
  if (kind == kEventKindNames.end()) return false;
  timeline.put({EventKind(kind - kEventKindNames.begin()), json.at("from_unix_ms"),
                json.at("to_unix_ms"), json.at("ongoing"), json.at("detail")});
  return true;
} catch (const Json::exception&) {
  return false;
}

}  // namespace

TimelineFile::TimelineFile(StoreFolder& folder, const std::string& target)
    : folder_(&folder), path_(folder.path + "/" + file_name_for(target)) {}

Result<Timeline> TimelineFile::load() const {
  Timeline timeline;
  const Result<std::string> text = read_file(path_);
  if (!text && text.error().code == ENOENT) return timeline;
  COWBELL_TRY(text);
  const std::vector<std::string_view> lines = split_at(*text, "\r\n");
  if (lines.empty()) return timeline;
  if (Json::parse(lines[0], nullptr, false) != Json::parse(kTimelineHeader)) {
    return fail(path_ +
                " is not version 1 of Cowbell's timeline; move it away, or use a newer agent");
  }
  int damaged = 0;
  for (size_t i = 1; i < lines.size(); ++i) damaged += !load_line(trimmed(lines[i]), timeline);
  if (damaged > 0) log::warning("{}: left out {} damaged lines", path_, damaged);
  return timeline;
}

void TimelineFile::note(const TimelineChanges& changes) {
  for (const TimelineSample& sample : changes.samples) unwritten_ += timeline_line(sample);
  for (const TimelineEvent& event : changes.events) unwritten_ += timeline_line(event);
  // The disk has hung. Once it is back, the whole file is written from memory.
  if (unwritten_.size() > kTimelineGrowthBytes) {
    unwritten_.clear();
    progress_->needs_rewrite = true;
  }
}

void TimelineFile::flush(const Timeline& timeline) {
  ++progress_->queued;
  std::string text = std::exchange(unwritten_, "") + timeline_line(timeline.last_seen);
  appended_bytes_ += text.size();
  const bool rewrites =
      progress_->needs_rewrite.exchange(false) || appended_bytes_ > kTimelineGrowthBytes;
  if (rewrites) {
    appended_bytes_ = 0;
    text = std::string(kTimelineHeader) + "\n" + timeline_line(timeline.last_seen);
    for (const TimelineSample& sample : timeline.samples()) text += timeline_line(sample);
    for (const TimelineEvent& event : timeline.events()) text += timeline_line(event);
  }
  folder_->worker->post(
      [folder = folder_, path = path_, text = std::move(text), rewrites, progress = progress_] {
        const Status written =
            rewrites ? replace_store_file(path, text) : append_to_store_file(path, text);
        if (!written) progress->needs_rewrite = true;
        --progress->queued;
        if (!written && folder->write_errors++ == 0) log::warning("{}", written.error().message);
      });
}

}  // namespace cowbell::agent
