#include "server/formats/rdb/snapshot_walk.h"

#include <unistd.h>

#include "server/formats/rdb/value_writer.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

constexpr size_t kEntryAlignment = 8;
constexpr size_t kRegionBytes = kEntryAlignment << 16;
constexpr size_t kRegionsPerChunk = kChunkBytes / kRegionBytes;
constexpr size_t kEntriesFetchedAhead = 8;
constexpr uint64_t kKeysPerReport = 256;

}  // namespace

void delay_for_key(int64_t delay, uint64_t count) {
  if (delay > 0) usleep(delay);
  if (delay < 0 && count % -delay == 0) usleep(1);
}

SnapshotWalk::SnapshotWalk(const Keyspace& keyspace, SnapshotRunner& runner, int64_t key_delay)
    : runner_(runner),
      key_delay_(key_delay),
      base_(keyspace.heap().space().base()),
      regions_(keyspace.heap().space().chunk_count() * kRegionsPerChunk),
      chunk_has_entries_(keyspace.heap().space().chunk_count()),
      version_(rdb::kUsualVersion) {
  uint64_t noted = 0;
  for (int number = 0; number < keyspace.database_count(); ++number) {
    const Database& database = keyspace.database(number);
    sizes_.push_back({database.size(), database.timed_size()});
    database.table().for_each([&](void* item) {
      note(number, *static_cast<const Entry*>(item));
      if (++noted % kKeysPerReport == 0) runner_.report(0);
    });
  }
}

void SnapshotWalk::note(int database, const Entry& entry) {
  if (entry.encoding() == Encoding::kBoxed) {
    boxed_.push_back({database, &entry});
    version_ = std::max(version_, rdb::version_for(entry.value()));
    return;
  }
  const size_t offset = reinterpret_cast<const char*>(&entry) - base_;
  std::vector<Group>& groups = regions_[offset / kRegionBytes];
  if (groups.empty() || groups.back().database != database) groups.push_back({database, {}});
  groups.back().places.push_back(offset % kRegionBytes / kEntryAlignment);
  const size_t last_chunk = (offset + entry.size() - 1) / kChunkBytes;
  for (size_t chunk = offset / kChunkBytes; chunk <= last_chunk; ++chunk) {
    chunk_has_entries_[chunk] = true;
  }
}

void SnapshotWalk::walk(Visitor visit) {
  if (!walk_boxed(visit)) return;
  for (size_t chunk = 0; chunk < chunk_has_entries_.size(); ++chunk) {
    if (!chunk_has_entries_[chunk]) give_back_chunk(chunk);
  }
  for (size_t region = 0; region < regions_.size(); ++region) {
    if (!walk_region(visit, region)) return;
    if ((region + 1) % kRegionsPerChunk == 0) give_back_chunk(region / kRegionsPerChunk);
  }
  runner_.report(visited_);
}

bool SnapshotWalk::visit_one(Visitor visit, int database, const Entry& entry) {
  if (!visit(database, entry)) return false;
  if (++visited_ % kKeysPerReport == 0 || key_delay_ != 0) {
    runner_.report(visited_);
    delay_for_key(key_delay_, visited_);
  }
  return true;
}

bool SnapshotWalk::walk_boxed(Visitor visit) {
  for (const BoxedEntry& boxed : boxed_) {
    if (!visit_one(visit, boxed.database, *boxed.entry)) return false;
    runner_.report(visited_);
    if (boxed.entry->type() != Type::kString) continue;
    const std::string_view bytes = string_of(boxed.entry->value());
    const size_t offset = bytes.data() - base_;
    const size_t end_chunk = (offset + bytes.size()) / kChunkBytes;
    for (size_t chunk = (offset + kChunkBytes - 1) / kChunkBytes; chunk < end_chunk; ++chunk) {
      give_back_chunk(chunk);
    }
  }
  return true;
}

bool SnapshotWalk::walk_region(Visitor visit, size_t region) {
  const char* start = base_ + region * kRegionBytes;
  for (const Group& group : regions_[region]) {
    for (size_t i = 0; i < group.places.size(); ++i) {
      const size_t ahead = std::min(i + kEntriesFetchedAhead, group.places.size() - 1);
      for (const int line : {0, 64, 128, 192}) {
        __builtin_prefetch(start + group.places[ahead] * kEntryAlignment + line);
      }
      const auto* entry = reinterpret_cast<const Entry*>(start + group.places[i] * kEntryAlignment);
      if (!visit_one(visit, group.database, *entry)) return false;
    }
  }
  return true;
}

void SnapshotWalk::give_back_chunk(size_t chunk) {
  runner_.give_back(base_ + chunk * kChunkBytes, kChunkBytes);
}

}  // namespace cowbell
