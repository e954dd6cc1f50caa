#pragma once

#include <cstring>

#include "server/store/table/bucket.h"
#include "server/store/types/value.h"

namespace cowbell {

// What eviction knows of a key: 24 bits, and which of the two policies wrote them.
struct AccessStamp {
  uint32_t bits = 0;
  bool is_frequency = false;

  bool operator==(const AccessStamp&) const = default;
};

// A key, its value and its expiry time in one allocation:
//
//   header (6) | [key size (4), payload size (4)] | key | payload | [expiry time (8)]
//
// The sizes are in the header unless one is 255 or more. The payload is the value's bytes, or the
// address of a boxed value, or the address of a body.
//
// A body is an older entry of which only the value still counts. While a child shares an entry, a
// new expiry time or name goes into a small new entry that owns the old one, so the value is not
// copied.
class Entry {
 public:
  static size_t size_for(size_t key_size, size_t payload_size, bool timed) {
    return sizeof(Entry) + (is_wide(key_size, payload_size) ? 8 : 0) + key_size + payload_size +
           (timed ? 8 : 0);
  }
  static std::string_view payload_of(const Value& value) {
    if (value.boxed == nullptr) return value.bytes;
    return {reinterpret_cast<const char*>(&value.boxed), sizeof(void*)};
  }
  static bool is_wide(size_t key_size, size_t payload_size) {
    return key_size >= kWide || payload_size >= kWide;
  }

  // Lays out everything but the payload's bytes, in a block of at least size_for().
  Entry(std::string_view key, Type type, Encoding encoding, size_t payload_size, int64_t expires_at,
        AccessStamp access);

  Type type() const { return static_cast<Type>(type_); }
  Encoding encoding() const { return static_cast<Encoding>(encoding_); }
  std::string_view key() const { return {tail() + (wide() ? 8 : 0), key_size()}; }
  std::string_view payload() const { return {key().end(), payload_size()}; }
  char* writable_payload() { return const_cast<char*>(payload().data()); }
  Boxed* boxed() const {
    return encoding() == Encoding::kBoxed ? static_cast<Boxed*>(load<void*>(key().end())) : nullptr;
  }
  Entry* body() const {
    return encoding() == Encoding::kElsewhere ? static_cast<Entry*>(load<void*>(key().end()))
                                              : nullptr;
  }
  // For a payload that is an address.
  void point_at(const void* block) { std::memcpy(writable_payload(), &block, sizeof block); }
  Value value() const {
    if (encoding() < Encoding::kBoxed) return {type(), encoding(), payload()};
    if (encoding() == Encoding::kBoxed) return Value::of(type(), boxed());
    return {type(), body()->encoding(), body()->payload()};
  }

  // Unix time in milliseconds, or kNoExpiry. The key lives through that millisecond.
  int64_t expires_at() const { return timed() ? load<int64_t>(payload().end()) : kNoExpiry; }
  bool timed() const { return timed_ != 0; }
  bool is_expired(int64_t now_ms) const { return timed() && expires_at() < now_ms; }

  // During and just after a save the latest stamp may be elsewhere: see AccessStamps.
  AccessStamp access() const { return {access_, is_frequency_ != 0}; }
  void set_access(AccessStamp access) {
    access_ = access.bits;
    is_frequency_ = access.is_frequency;
  }

  size_t size() const { return size_for(key_size(), payload_size(), timed()); }
  // What it takes of the heap, with a boxed value or a body.
  size_t bytes() const {
    return rounded_size(size()) + (boxed() != nullptr ? boxed()->bytes() : 0) +
           (body() != nullptr ? rounded_size(body()->size()) : 0);
  }

 private:
  static constexpr uint8_t kWide = 255;

  template <typename Field>
  static Field load(const char* from) {
    Field field;
    std::memcpy(&field, from, sizeof field);
    return field;
  }
  const char* tail() const { return reinterpret_cast<const char*>(this + 1); }
  bool wide() const { return key_size_ == kWide; }
  size_t key_size() const { return wide() ? load<uint32_t>(tail()) : key_size_; }
  size_t payload_size() const { return wide() ? load<uint32_t>(tail() + 4) : payload_size_; }

  uint32_t access_ : 24;
  uint32_t is_frequency_ : 1;
  uint32_t timed_ : 1;
  uint32_t type_ : 3;
  uint32_t encoding_ : 3;
  uint8_t key_size_;
  uint8_t payload_size_;
} __attribute__((packed));

static_assert(sizeof(Entry) == 6);

}  // namespace cowbell
