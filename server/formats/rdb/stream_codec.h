#pragma once

#include "server/formats/rdb/decoder.h"
#include "server/formats/rdb/encoder.h"
#include "server/store/types/value.h"

namespace cowbell::rdb {

// As Tag::kStream2.
void write_stream(Encoder& out, const Value& value);
// Any of the five layouts. Throws Unreadable.
void read_stream(Decoder& in, Tag tag, ValueCell& cell);

}  // namespace cowbell::rdb
