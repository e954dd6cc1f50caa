#pragma once

#include "server/formats/rdb/decoder.h"
#include "server/store/types/value.h"

namespace cowbell::rdb {

// Both throw Unreadable: on damage, and on what we cannot hold.
Type type_of(Decoder& in, Tag tag);
// Fills an empty cell of that type. Hash fields whose expiry time is before `now_ms` are left out.
// False if the value is then an empty collection, which no key may hold.
bool read_value(Decoder& in, Tag tag, ValueCell& cell, int64_t now_ms);

// The name in a module type's id.
std::string module_name(uint64_t id);

}  // namespace cowbell::rdb
