#pragma once

#include "server/formats/rdb/decoder.h"
#include "server/formats/rdb/encoder.h"
#include "server/store/types/value.h"

namespace cowbell::rdb {

// As Tag::kStream2.
// The oldest form that holds all of it.
Tag stream_tag_for(const Value& value);
// A form that is too old has no idempotent IDs, and gives released entries to the consumer "".
void write_stream(Encoder& out, Tag tag, const Value& value);
// Any of the five layouts. Throws Unreadable.
void read_stream(Decoder& in, Tag tag, ValueCell& cell);

}  // namespace cowbell::rdb
