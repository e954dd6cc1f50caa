#include "server/formats/rdb/snapshot_walk.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "server/formats/rdb/value_writer.h"
#include "server/store/types/string_value.h"

namespace cowbell {
namespace {

constexpr size_t kEntryAlignment = 8;
constexpr size_t kRegionBytes = kEntryAlignment << 16;
constexpr size_t kRegionsPerChunk = kChunkBytes / kRegionBytes;
constexpr size_t kEntriesFetchedAhead = 8;
constexpr uint64_t kKeysPerReport = 256;
constexpr int32_t kTurnOfCollections = -1;

}  // namespace

void delay_for_key(int64_t delay, uint64_t count) {
  if (delay > 0) usleep(delay);
  if (delay < 0 && count % -delay == 0) usleep(1);
}

SnapshotWalk::SnapshotWalk(const Keyspace& keyspace, SnapshotRunner& runner, int64_t key_delay)
    : runner_(runner),
      key_delay_(key_delay),
      base_(keyspace.heap().space().base()),
      given_back_(keyspace.heap().space().given_back()),
      regions_(keyspace.heap().space().chunk_count() * kRegionsPerChunk),
      last_turn_needed_(keyspace.heap().space().chunk_count(), kTurnOfCollections),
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

int32_t SnapshotWalk::turn_of(const void* block) const {
  return static_cast<int32_t>((static_cast<const char*>(block) - base_) / kChunkBytes);
}

void SnapshotWalk::keep_until(int32_t turn, const void* block, size_t size) {
  const int32_t last = turn_of(static_cast<const char*>(block) + size - 1);
  for (int32_t chunk = turn_of(block); chunk <= last; ++chunk) {
    last_turn_needed_[chunk] = std::max(last_turn_needed_[chunk], turn);
  }
}

void SnapshotWalk::note(int database, const Entry& entry) {
  if (entry.type() == Type::kHash || entry.type() == Type::kStream)
    version_ = std::max(version_, rdb::version_for(entry.value()));
  int32_t turn = turn_of(&entry);
  if (const Entry* body = entry.body()) {
    turn = turn_of(body);
    keep_until(turn, body, body->size());
    outer_entries_.push_back({turn, database, &entry});
  } else if (entry.boxed() != nullptr && entry.type() == Type::kString) {
    const std::string_view bytes = string_of(entry.value());
    turn = turn_of(bytes.data());
    keep_until(turn, bytes.data(), std::max<size_t>(bytes.size(), 1));
    keep_until(turn, entry.boxed(), kBoxedStringBytes);
    outer_entries_.push_back({turn, database, &entry});
  } else if (entry.boxed() != nullptr) {
    turn = kTurnOfCollections;
    outer_entries_.push_back({turn, database, &entry});
  } else {
    const size_t offset = reinterpret_cast<const char*>(&entry) - base_;
    std::vector<Group>& groups = regions_[offset / kRegionBytes];
    if (groups.empty() || groups.back().database != database) groups.push_back({database, {}});
    groups.back().places.push_back(offset % kRegionBytes / kEntryAlignment);
  }
  keep_until(turn, &entry, entry.size());
}

void SnapshotWalk::walk(Visitor visit) {
  std::sort(outer_entries_.begin(), outer_entries_.end(),
            [](const OuterEntry& a, const OuterEntry& b) {
              return std::tie(a.turn, a.database, a.entry) < std::tie(b.turn, b.database, b.entry);
            });
  std::vector<uint32_t> chunks(last_turn_needed_.size());
  std::iota(chunks.begin(), chunks.end(), 0);
  std::stable_sort(chunks.begin(), chunks.end(), [&](uint32_t a, uint32_t b) {
    return last_turn_needed_[a] < last_turn_needed_[b];
  });

  auto outer = outer_entries_.begin();
  auto unneeded = chunks.begin();
  for (int32_t turn = kTurnOfCollections; turn < std::ssize(chunks); ++turn) {
    for (; outer != outer_entries_.end() && outer->turn == turn; ++outer) {
      if (!visit_one(visit, outer->database, *outer->entry)) return;
      if (outer->entry->boxed() != nullptr) runner_.report(visited_);
    }
    for (size_t region = 0; turn != kTurnOfCollections && region < kRegionsPerChunk; ++region) {
      if (!walk_region(visit, turn * kRegionsPerChunk + region)) return;
    }
    for (; unneeded != chunks.end() && last_turn_needed_[*unneeded] == turn; ++unneeded) {
      runner_.give_back(base_ + *unneeded * kChunkBytes, kChunkBytes);
      given_back_.add(*unneeded);
    }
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

}  // namespace cowbell
