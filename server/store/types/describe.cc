#include "server/store/types/describe.h"

#include "common/numbers.h"

namespace cowbell {

std::string_view encoding_name(const Value& value) {
  constexpr size_t kLongestEmbeddedString = 44;
  switch (value.encoding) {
    case Encoding::kBoxed: return value.boxed->encoding_name();
    case Encoding::kIntset: return "intset";
    case Encoding::kEdited: return "raw";
    case Encoding::kListpack:
      // Redis 7.0 has no compact form for lists, nor for sets of strings.
      if (value.type == Type::kList) return "quicklist";
      return value.type == Type::kSet ? "hashtable" : "listpack";
    case Encoding::kTimedListpack: return "listpackex";
    case Encoding::kPlain:
    case Encoding::kElsewhere: break;
  }
  if (parse_int64(value.bytes)) return "int";
  return value.bytes.size() <= kLongestEmbeddedString ? "embstr" : "raw";
}

}  // namespace cowbell
