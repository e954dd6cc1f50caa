#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace cowbell {

using KeyName = std::pair<int, std::string>;  // The database and the key.
using KeyView = std::pair<int, std::string_view>;

struct KeyOrder {
  using is_transparent = void;
  template <typename Left, typename Right>
  bool operator()(const Left& left, const Right& right) const {
    return KeyView(left) < KeyView(right);
  }
};

// Ordered, so that clients cannot choose keys that collide and a database's keys lie together.
template <typename Mapped>
using KeyMap = std::map<KeyName, Mapped, KeyOrder>;

}  // namespace cowbell
