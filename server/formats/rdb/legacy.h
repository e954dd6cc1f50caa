#pragma once

// The compact encodings that came before the listpack. Both throw Unreadable on malformed bytes.

#include <string_view>

#include "server/store/types/listpack.h"

namespace cowbell::rdb {

// Redis 2.6 to 6.2.
void convert_ziplist(std::string_view bytes, ListpackBuilder& into);
// Small hashes, before Redis 2.6.
void convert_zipmap(std::string_view bytes, ListpackBuilder& into);

}  // namespace cowbell::rdb
