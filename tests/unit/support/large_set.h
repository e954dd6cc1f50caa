#pragma once

#include <string>

#include "server/store/keyspace/database.h"
#include "server/store/types/set.h"

namespace cowbell {

// Its members are too long for a compact set, so freeing it takes one unit of effort for each.
inline Entry& add_large_set(Database& database, std::string_view key, int members,
                            size_t member_bytes = 100) {
  KeyCell cell(database, key, Type::kSet);
  SetEditor set(cell);
  for (int member = 0; member < members; ++member) {
    set.add(std::to_string(member) + std::string(member_bytes, '.'));
  }
  return *cell.entry();
}

}  // namespace cowbell
