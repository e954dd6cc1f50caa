#include "server/store/types/value.h"

#include <array>
#include <utility>

#include "common/random.h"

namespace cowbell {

std::string_view type_name(Type type) {
  constexpr std::array kNames{"string", "list", "set", "zset", "hash", "stream"};
  return kNames[static_cast<size_t>(type)];
}

void Boxed::destroy(Boxed* boxed) {
  HeapAccount account = boxed->account_;
  boxed->~Boxed();
  account.free(boxed);
}

uint64_t ValueContext::new_table_seed() const { return hash_secret ^ random.next(); }

DetachedValue::~DetachedValue() {
  if (boxed_ != nullptr) Boxed::destroy(boxed_);
}

void DetachedValue::assign(const Value& value) {
  type_ = value.type;
  encoding_ = value.encoding;
  bytes_.assign(value.bytes);
  Boxed* replaced = std::exchange(boxed_, value.boxed);
  if (replaced != nullptr && replaced != boxed_) Boxed::destroy(replaced);
}

char* DetachedValue::splice(size_t offset, size_t removed, size_t added) {
  return bytes_.replace(offset, removed, added, '\0').data();
}

Value DetachedValue::release() {
  const Value released = value();
  boxed_ = nullptr;
  return released;
}

}  // namespace cowbell
