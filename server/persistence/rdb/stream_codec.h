#pragma once

#include "server/persistence/rdb/decoder.h"
#include "server/persistence/rdb/encoder.h"
#include "server/types/value.h"

namespace cowbell::rdb {

// As Tag::kStream2.
void write_stream(Encoder& out, const Value& value);
// Any of the five layouts. Throws Unreadable.
void read_stream(Decoder& in, Tag tag, ValueCell& cell);

}  // namespace cowbell::rdb
