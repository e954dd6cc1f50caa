#pragma once

// What a stream remembers for XADD IDMP: which entry each producer's latest messages became.

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/store/types/counted_string.h"
#include "server/store/types/ranked_tree.h"
#include "server/store/types/stream_id.h"

namespace cowbell {

class StreamIdempotence {
 public:
  struct Record {
    char* producer_block;
    char* message_block;
    StreamId id;

    std::string_view producer() const { return counted_string::read(producer_block); }
    std::string_view message() const { return counted_string::read(message_block); }
  };
  struct Limits {
    int64_t seconds = 0;  // From the time in an entry's ID. 0 until the stream first needs limits.
    int64_t per_producer = 0;

    bool operator==(const Limits&) const = default;
  };
  struct Counters {
    uint64_t added = 0;
    uint64_t duplicates = 0;
  };

  bool in_use() const { return limits.seconds != 0; }
  // By producer, and then oldest first. Some may be too old to count.
  const RankedTree<Record>& records() const { return by_age_; }
  bool is_recent(const Record& record, int64_t now_ms) const;
  std::optional<StreamId> find(std::string_view producer, std::string_view message,
                               int64_t now_ms) const;

  // Replaces what it had for that message, and keeps the producer within its limit.
  void remember(HeapAccount& account, std::string_view producer, std::string_view message,
                StreamId id);
  // Looks at the next few records, so that producers who have gone are forgotten in the end.
  void forget_some(HeapAccount& account, int64_t now_ms);
  void forget_all(HeapAccount& account);
  void copy_from(HeapAccount& account, const StreamIdempotence& other);
  // One record's step of a heap compaction. Returns the rank to go on from, or 0 at the end.
  size_t compact(HeapAccount& account, size_t rank);

  Limits limits;
  Counters counters;

 private:
  size_t name_rank(std::string_view producer, std::string_view message) const;
  size_t age_rank(std::string_view producer, StreamId id, std::string_view message) const;
  const Record* find_record(std::string_view producer, std::string_view message) const;
  void erase(HeapAccount& account, Record record);

  // Both hold every record, and share its blocks.
  RankedTree<Record> by_name_;
  RankedTree<Record> by_age_;
  size_t next_looked_at_ = 0;
};

}  // namespace cowbell
