#pragma once

#include "server/formats/rdb/encoder.h"
#include "server/store/types/value.h"

namespace cowbell::rdb {

// The oldest of the Redis versions that we write that can hold the value.
int version_for(const Value& value);
Tag tag_for(const Value& value, int version);
// What follows the tag and the key. It changes nothing, so a forked child may call it.
void write_value(Encoder& out, Tag tag, const Value& value);

}  // namespace cowbell::rdb
