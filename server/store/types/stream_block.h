#pragma once

// A run of stream entries in one listpack, laid out as in Redis so that RDB files hold it as it is:
//
//   live | deleted | n | name 1 ... name n | 0 | entry...
//
// An entry is its flags, its ID as two differences from the block's base, its fields, and how many
// elements all that took. The fields are only values if their names are the block's, and otherwise
// a count and then names and values in turn. Deleting an entry only sets a flag.

#include "common/function_ref.h"
#include "common/text.h"
#include "server/store/types/listpack.h"
#include "server/store/types/stream_id.h"

namespace cowbell {

// Valid until the stream changes.
struct StreamEntry {
  StreamId id;
  size_t field_count;
  const char* shared_names;  // Null if the names lie among the values.
  const char* fields;

  // Visits each name and then its value.
  void for_each_word(FunctionRef<void(std::string_view)> visit) const;
};

// A handle, which may be copied as bytes. Its owner frees `bytes`.
struct StreamBlock {
  using Visitor = FunctionRef<bool(const StreamEntry&)>;

  // `fields` are names and values in turn, here and below.
  static StreamBlock create(HeapAccount& account, StreamId id, Arguments fields);
  static StreamBlock copy_of(HeapAccount& account, StreamId base, StreamId last,
                             std::string_view listpack);
  // Whether untrusted bytes are safe to view as a block.
  static bool is_valid(std::string_view listpack);

  Listpack listpack() const;
  size_t live() const;
  size_t deleted() const;
  // The ID of the final entry, even if that was deleted.
  StreamId final_id() const;
  // Visits live entries for as long as `visit` returns true. False if it was stopped.
  bool walk(Direction direction, Visitor visit) const;

  void append(HeapAccount& account, StreamId id, Arguments fields);
  // Deletes live entries from `first` up to and with `last`, at `most` so many. Returns how many.
  size_t erase(HeapAccount& account, StreamId first, StreamId last, size_t most);

  StreamId base;
  StreamId last_live;
  char* bytes;
};

}  // namespace cowbell
